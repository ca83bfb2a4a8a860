"""Super-resolution and blur as linear maps, against dense algebra, NumPy and SciPy."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from mpflow.errors import MpflowError
from mpflow.numerics.random import white_noise
from mpflow_operators.image.blur import Blur
from mpflow_operators.image.profiles.matrices import PROFILES, profile_matrix, spline_matrix
from mpflow_operators.image.super_resolution import SuperResolution

SETTINGS = {
    **{name: SuperResolution((2, 3.3, 1), profile=name) for name in PROFILES},
    "gap": SuperResolution((1, 4, 1), width=0.6),
    "three axes": SuperResolution((1.5, 2, 2)),
    "blur": Blur((2, 3, 0)),
}
KERNELS = {"kernel": (3, 4), "3-D kernel": (4, 3, 3), "streak": (1, 5)}


@pytest.fixture(params=[*SETTINGS, *KERNELS])
def settings(request, tmp_path):
    if request.param in SETTINGS:
        return SETTINGS[request.param]
    np.save(tmp_path / "k.npy", np.random.default_rng(0).random(KERNELS[request.param]))
    return Blur(kernel=str(tmp_path / "k.npy"))


@pytest.mark.parametrize("shape", [(17, 19, 3), (16, 19, 4), (16, 16, 5)])
def test_adjoint(settings, shape, generator):
    operator = settings.build(shape, generator)
    x = white_noise(torch.empty(shape), generator)
    y = operator.forward(x) + white_noise(operator.forward(x), generator)
    left, right = (operator.forward(x) * y).sum(), (x * operator.adjoint(y)).sum()
    assert float(left) == pytest.approx(float(right), rel=1e-4)


@pytest.mark.parametrize("weight", [1e-3, 0.5])
def test_prox_is_the_dense_solution(settings, weight, generator):
    shape = (6, 7, 3)
    operator = settings.build(shape, generator)
    impulses = torch.eye(126).reshape(-1, *shape)
    dense = torch.stack([operator.forward(impulse).flatten() for impulse in impulses], 1).double()
    x = white_noise(impulses[0], generator)
    y = white_noise(operator.forward(x), generator)
    right = dense.T @ y.double().flatten() + weight * x.flatten()
    expected = torch.linalg.solve(dense.T @ dense + weight * torch.eye(126), right)
    found = operator.prox(x, y, weight).flatten()
    assert (found - expected).norm() < 1e-4 * expected.norm()


def test_memory_order_does_not_matter(settings, generator):
    operator = settings.build((9, 10, 4), generator)
    x = white_noise(torch.empty(4, 9, 10), generator).permute(1, 2, 0)
    np.testing.assert_allclose(operator.forward(x), operator.forward(x.contiguous()), atol=1e-5)


def test_a_flat_image_stays_flat(settings, generator):
    y = settings.build((17, 19, 4), generator).forward(torch.ones(17, 19, 4))
    np.testing.assert_allclose(y, 1, atol=1e-5)


@pytest.mark.parametrize("fine", [30, 33])
@pytest.mark.parametrize("coarse", [6, 7, 10, 15])
def test_sinc_is_truncated_kspace(fine, coarse):
    x = np.random.default_rng(0).random(fine)
    kept = slice(fine // 2 - coarse // 2, fine // 2 - coarse // 2 + coarse)
    # Cropping alone puts the first samples together; over one field of view, the first edges are.
    ramp = np.exp(2j * np.pi * np.fft.fftfreq(fine) * (fine / coarse - 1) / 2)
    kspace = np.fft.fftshift(np.fft.fft(x) * ramp)[kept]
    expected = np.fft.ifft(np.fft.ifftshift(kspace)).real * coarse / fine
    np.testing.assert_allclose(profile_matrix(fine, coarse, "sinc") @ x, expected, atol=1e-7)


def test_box_is_a_mean_over_the_slice():
    x = np.random.default_rng(0).random(33)
    tenths = x.repeat(10).reshape(10, 33)
    np.testing.assert_allclose(profile_matrix(33, 10, "box") @ x, tenths.mean(1))
    np.testing.assert_allclose(profile_matrix(33, 10, "box", 1 / 3) @ x, tenths[:, 11:22].mean(1))


@pytest.mark.parametrize(("width", "half"), [(1, 4), (0.5, 2)])
def test_gaussian_is_half_at_the_slices_faces(width, half):
    row = profile_matrix(45, 5, "gaussian", width * 8 / 9)[2]
    np.testing.assert_allclose(row[[22 - half, 22 + half]], row[22] / 2)


@pytest.mark.parametrize(("fine", "coarse"), [(60, 20), (66, 20)])
def test_spline_is_scipys(fine, coarse):
    y = np.random.default_rng(0).random(coarse)
    expected = ndimage.zoom(y, fine / coarse, order=3, mode="reflect", grid_mode=True)
    np.testing.assert_allclose(spline_matrix(fine, coarse) @ y, expected, atol=1e-6)


@pytest.mark.parametrize("shape", KERNELS.values())
def test_a_kernel_is_convolved_as_scipy_does(shape, tmp_path, generator):
    rng = np.random.default_rng(0)
    kernel, x = rng.random(shape), rng.random((9, 10, 4), np.float32)
    np.save(tmp_path / "k.npy", kernel)
    operator = Blur(kernel=str(tmp_path / "k.npy")).build(x.shape, generator)
    expected = ndimage.convolve(x, np.atleast_3d(kernel / kernel.sum()), mode="wrap")
    np.testing.assert_allclose(operator.forward(torch.from_numpy(x)), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (np.ones(5), "two or three axes"),
        (np.ones((3, 3), complex), "real array"),
        (np.ones((30, 3)), "larger than the scan"),
        (np.full((3, 3), np.nan), "finite"),
        (np.array([[0.1, 0.2, -0.3]]), "positive sum"),
        (np.array([[None, 1]]), "cannot be read"),
    ],
)
def test_a_bad_kernel_is_refused_by_name(kernel, cause, tmp_path, generator):
    np.save(tmp_path / "k.npy", kernel)
    with pytest.raises(MpflowError, match=rf"k\.npy.*{cause}"):
        Blur(kernel=str(tmp_path / "k.npy")).build((9, 10, 4), generator)
