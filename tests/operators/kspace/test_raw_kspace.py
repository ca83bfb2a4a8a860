"""What is inferred from raw k-space, which is simulated here without mpflow's operators."""

import json

import attrs
import numpy as np
import pytest
import torch

from mpflow.data.phantom import head_phantom
from mpflow.errors import MpflowError
from mpflow.numerics.cg import conjugate_gradients
from mpflow.scans.types import KSpace
from mpflow_operators.kspace.cartesian import Cartesian
from mpflow_operators.kspace.prepare import middle

ROWS, COLS, NOISE = 92, 81, 5.0
HEAD = head_phantom((ROWS, COLS, 2), voxel=2.7)["t2"].data
TISSUE = HEAD > 150
Y, X = np.meshgrid(np.linspace(-1, 1, ROWS), np.linspace(-1, 1, COLS), indexing="ij")
SMOOTH = np.exp(1j * (1.5 * X - Y**2 + X * Y))[..., None]
PATCH = np.exp(1.5j * (np.hypot(X - 0.2, Y) < 0.04))[..., None]


def transform(images):
    shifted = np.fft.ifftshift(images, (1, 2))
    return np.fft.fftshift(np.fft.fft2(shifted, axes=(1, 2), norm="ortho"), (1, 2))


def coil_maps(coils):
    angles = 2 * np.pi * np.arange(coils)[:, None, None] / coils
    distance = np.hypot(X - np.cos(angles), Y - np.sin(angles))
    maps = np.exp(-(distance**2) / 1.5 + 1j * (angles + distance * (coils > 1)))
    return (maps / np.linalg.norm(maps, axis=0))[..., None]


def lines(size, step=2, centre=12, offset=0):
    place = np.arange(size) - size // 2
    return ((place + offset) % step == 0) | (np.abs(place + 0.1) < centre / 2)


def columns(*pattern):
    return np.broadcast_to(lines(COLS, *pattern)[:, None], (ROWS, COLS, 1))


COLUMNS, SCATTERED = columns(), np.random.default_rng(0).random(X.shape) < 0.55
MASKS = {
    "full": columns(1),
    "columns": COLUMNS,
    "rows": np.broadcast_to(lines(ROWS)[:, None, None], (ROWS, COLS, 1)),
    "points": (SCATTERED | (np.hypot(X, Y) < 0.15))[..., None],
    "by slice": np.concatenate([columns(2, 12, offset) for offset in (0, 1)], 2),
    "partial Fourier": COLUMNS & (X > -0.3)[..., None],
    "partial echo": COLUMNS & (Y > -0.4)[..., None],
}


def noise_of(shape, mixing=None, seed=1):
    white = np.random.default_rng(seed).normal(0, NOISE, (*shape, 2)) @ [1, 1j]
    return white if mixing is None else np.tensordot(mixing, white, 1)


def scan_of(image=HEAD, coils=1, mask=COLUMNS, mixing=None, noisy=True):
    k = transform(coil_maps(coils) * image)
    return KSpace(((k + noisy * noise_of(k.shape, mixing)) * mask).astype("c8"), mask, "raw")


def explain(scan):
    return Cartesian().explain(scan, torch.device("cpu"))


def coil_images(measured):
    """The least-squares image, as each of the file's coils would see it."""
    operator, y = measured.operator, measured.measurement / measured.scale
    x = conjugate_gradients(
        lambda v: operator.adjoint(operator.forward(v)) + 1e-3 * v, operator.adjoint(y), 25
    )
    x = x * measured.scale * (1 if measured.phase is None else measured.phase)
    kept = tuple(map(middle, x.shape, measured.shape))
    return measured.extras["coil_maps"] * x[kept].numpy()


def error(measured, image=HEAD, coils=1):
    """In units of the noise."""
    difference = np.linalg.norm(coil_images(measured) - coil_maps(coils) * image, axis=0)
    return np.sqrt(np.mean(difference[TISSUE] ** 2)) / NOISE


@pytest.mark.parametrize("mask", MASKS)
def test_a_real_image_is_found_under_any_phase_of_each_slice(mask):
    phases = np.exp([2j, -0.7j])
    measured = explain(scan_of(HEAD * phases, mask=MASKS[mask]))
    assert measured.findings["phase"] == "constant"
    assert measured.findings["acceleration"] == pytest.approx(1 / MASKS[mask].mean(), abs=0.01)
    np.testing.assert_allclose(measured.phase, phases, atol=2e-3)
    assert measured.noise == pytest.approx(NOISE, rel=0.1)
    json.dumps(measured.findings)


@pytest.mark.parametrize("coils", [1, 6])
@pytest.mark.parametrize(
    ("phase", "kind"),
    [(SMOOTH, "smooth"), (np.exp(0.05j * X)[..., None], "smooth"), (PATCH, "free")],
)
def test_a_varying_phase_is_never_forced_real(phase, kind, coils):
    measured = explain(scan_of(HEAD * phase, coils, MASKS["full"]))
    assert measured.findings["phase"] == kind
    assert error(measured, HEAD * phase, coils) < 1.6  # a complex image's own noise is √2
    assert explain(scan_of(HEAD * phase, coils)).findings["phase"] == kind


@pytest.mark.parametrize("coils", [1, 6])
def test_one_voxel_of_another_phase_is_noticed(coils):
    image = HEAD.astype(complex)
    image[40, 30, 1] = 400j
    assert explain(scan_of(image, coils)).findings["phase"] == "free"


@pytest.mark.parametrize("coils", [1, 3])
@pytest.mark.parametrize("shape", [(8, 6), (1, 9), (16, 16)])
def test_tiny_scans_keep_their_brightness(shape, coils):
    k = transform(np.full((coils, *shape, 1), 100 / coils**0.5))
    measured = explain(KSpace(k.astype("c8"), np.ones((*shape, 1), bool)))
    np.testing.assert_allclose(np.linalg.norm(coil_images(measured), axis=0), 100, rtol=0.02)


@pytest.mark.parametrize("mask", MASKS)
def test_maps_and_noise_are_found_under_any_mask(mask):
    measured = explain(scan_of(HEAD * SMOOTH, 6, MASKS[mask]))
    assert measured.findings["phase"] == "smooth"
    wrong = np.linalg.norm(measured.extras["coil_maps"] - coil_maps(6) * SMOOTH, axis=0)
    assert np.sqrt(np.mean(wrong[TISSUE] ** 2)) < 0.015
    # Where no readout is whole, the quietest samples still hold some signal.
    assert measured.noise == pytest.approx(NOISE, rel=0.6 if mask == "points" else 0.1)
    assert measured.scale == pytest.approx(np.quantile(HEAD[TISSUE], 0.995), rel=0.2)


def test_maps_have_no_hole_in_dark_tissue():
    dark = np.hypot(X, Y) < 0.3
    maps = explain(scan_of(HEAD * ~dark[..., None], 6)).extras["coil_maps"]
    np.testing.assert_allclose(np.linalg.norm(maps, axis=0), 1, atol=1e-4)
    assert np.abs((maps * coil_maps(6).conj()).sum(0))[dark].min() > 0.99


@pytest.mark.parametrize("noise_scan", [None, 1, 30])
def test_correlated_noise_is_whitened(noise_scan):
    mixing = np.diag([1, 1, 4, 1, 0.5, 1]) + 0.7j * np.eye(6, k=1)
    scan = scan_of(coils=6, mixing=mixing)
    if noise_scan:
        scan = attrs.evolve(scan, noise=noise_scan * noise_of((6, 2000), mixing, 2).astype("c8"))
    measured = explain(scan)
    residual = measured.operator.forward(torch.from_numpy(HEAD)) - measured.measurement
    samples = residual[:, :, lines(COLS) & ~lines(COLS, 99, 30)].flatten(1) / measured.noise
    levels = torch.linalg.eigvalsh(samples @ samples.mH / (2 * samples.shape[1])).sqrt()
    np.testing.assert_allclose(levels, 1, atol=0.25)
    brightness = np.linalg.norm(coil_images(measured), axis=0)
    assert np.median(brightness[TISSUE] / HEAD[TISSUE]) == pytest.approx(1, abs=0.01)


def test_redundant_and_dead_coils_are_compressed_away():
    scan = scan_of(coils=16)
    data = np.concatenate([np.zeros_like(scan.data[:1]), scan.data])
    measured = explain(attrs.evolve(scan, data=data))
    assert measured.findings["virtual_coils"] <= 10
    assert measured.noise == pytest.approx(NOISE, rel=0.2)
    assert np.abs(coil_images(measured)[1:] - coil_maps(16) * HEAD)[:, TISSUE].std() < NOISE / 2


@pytest.mark.parametrize(("coils", "phase"), [(1, 1), (1, PATCH), (4, SMOOTH)])
def test_units_and_spikes_change_nothing(coils, phase):
    scan = scan_of(HEAD * phase, coils)
    plain, spiked = explain(scan), scan.data.copy()
    spiked[:, 9, 10, 0] = spiked[:, 70, 60, 1] = 3 * np.abs(scan.data).max()
    for data, unit in [(scan.data * 1e-9, 1e-9), (scan.data * 1e7, 1e7), (spiked, 1)]:
        measured = explain(attrs.evolve(scan, data=data))
        assert measured.findings == plain.findings | ({"spikes": 2} if unit == 1 else {})
        assert measured.noise / unit == pytest.approx(plain.noise, rel=0.02)
        assert measured.scale / unit == pytest.approx(plain.scale, rel=0.002)
        assert np.abs(coil_images(measured) / unit - coil_images(plain)).std() < NOISE / 4


@pytest.mark.parametrize("coils", [1, 4])
def test_blank_slices_and_noise_free_data(coils):
    image = HEAD * np.float32([0, 1])
    measured = explain(scan_of(image, coils, MASKS["full"], noisy=False))
    assert measured.operator.real
    assert measured.noise < 0.1
    assert error(measured, image, coils) < 0.3


@pytest.mark.parametrize("coils", [1, 4])
@pytest.mark.parametrize("whole_readout", [True, False])
def test_oversampling_is_cropped_about_the_centre(coils, whole_readout):
    k = transform(np.pad(coil_maps(coils) * HEAD, [(0, 0), (46, 46), (0, 0), (0, 0)]))
    mask = np.ones((2 * ROWS, COLS, 1), bool)
    mask[0] = whole_readout
    data = ((k + noise_of(k.shape)) * mask).astype(np.complex64)
    measured = explain(KSpace(data, mask, crop=(ROWS, COLS)))
    assert measured.shape == HEAD.shape
    assert measured.full_shape[0] == (ROWS if whole_readout else 2 * ROWS)
    assert measured.noise == pytest.approx(NOISE, rel=0.1)
    assert error(measured, coils=coils) < 1.5


def test_an_echo_off_the_centre_becomes_a_ramp_in_the_maps():
    image = HEAD * np.exp(2j * np.pi * 9 * (np.arange(ROWS) - ROWS // 2) / ROWS)[:, None, None]
    measured = explain(scan_of(image, 6))
    assert measured.findings["phase"] == "smooth"
    assert error(measured, image, 6) < 2


def test_a_separate_calibration_scan_lends_its_maps_but_not_its_phase():
    reference = scan_of(np.sqrt(HEAD * 500), 6, columns(99, 12))
    scan = attrs.evolve(scan_of(HEAD * SMOOTH, 6, columns(2, 0)), calibration=reference.data)
    measured = explain(scan)
    assert measured.findings["phase"] == "free"
    assert error(measured, HEAD * SMOOTH, 6) < 3.5


def test_a_small_calibration_region_is_enough():
    assert error(explain(scan_of(HEAD * SMOOTH, 6, columns(2, 4))), HEAD * SMOOTH, 6) < 3.5


@pytest.mark.parametrize(
    ("scan", "cause"),
    [
        (scan_of(coils=4, mask=columns(2, 0)), "calibration region"),
        (scan_of(mask=~COLUMNS), "centre of k-space is not sampled"),
        (scan_of(0 * HEAD, noisy=False), "no signal"),
    ],
)
def test_what_cannot_be_explained_is_refused(scan, cause):
    with pytest.raises(MpflowError, match=f"^raw: .*{cause}"):
        explain(scan)
