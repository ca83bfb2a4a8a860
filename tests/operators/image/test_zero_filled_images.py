"""Images that a scanner saved with more voxels than it acquired."""

import numpy as np
import pytest
import torch
from scipy import ndimage, signal

import mpflow
from mpflow.data.phantom import head_phantom
from mpflow.scans.geometry import regrid
from mpflow.scans.noise import image_noise
from mpflow.scans.types import Image
from mpflow.scans.zero_filling import acquired_shares
from mpflow_operators.image.super_resolution import SuperResolution

NOISE = 20


@pytest.fixture(scope="module")
def head():
    return head_phantom((168, 24, 60))["t2"].data


def resized(volume, shape):
    """By cropping or padding k-space, over the same field of view."""
    for axis, (old, new) in enumerate(zip(volume.shape, shape, strict=True)):
        if old != new:
            centres = ndimage.fourier_shift(
                np.fft.fft(volume, axis=axis), np.eye(3)[axis] * (1 - old / new) / 2
            )
            volume = signal.resample(centres, new, axis=axis, domain="freq")
    return volume


def scanned(truth, acquired, saved, masked=False):
    noise = np.random.default_rng(0).normal(0, NOISE, (*acquired, 2)) @ [1, 1j]
    data = np.abs(resized(resized(truth, acquired) + noise, saved))
    data *= np.abs(resized(truth, saved)) > 100 if masked else 1
    return Image(data.astype(np.float32), regrid(np.eye(4), truth.shape, saved))


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("acquired", "saved"),
    [
        ((168, 24, 15), (168, 24, 30)),
        ((168, 24, 21), (168, 24, 30)),
        ((168, 24, 11), (168, 24, 44)),
        ((85, 24, 30), (168, 24, 30)),
        ((113, 17, 15), (168, 24, 30)),
    ],
)
def test_the_acquired_size_and_the_noise_are_found(head, acquired, saved, masked):
    scan = scanned(head, acquired, saved, masked)
    shares = acquired_shares(scan.data, scan.spacing)
    np.testing.assert_allclose(shares, np.divide(acquired, saved), atol=0.05)
    assert image_noise(scan.data, scan.spacing) == pytest.approx(NOISE, rel=0.25)


@pytest.mark.parametrize("blur", [0, 1, 3])
@pytest.mark.parametrize("noise", [2, 20])
@pytest.mark.parametrize("slices", [8, 60])
def test_smooth_anatomy_is_not_taken_for_zero_filling(head, blur, noise, slices):
    clean = ndimage.gaussian_filter(head, blur)[..., :slices]
    scan = clean + np.random.default_rng(0).normal(0, noise, clean.shape)
    assert acquired_shares(scan, np.ones(3)).tolist() == [1, 1, 1]


@pytest.mark.parametrize("kept", [slice(0, 30), slice(4, 26), slice(8, 18), slice(10, 16)])
def test_the_operator_explains_the_scan_and_the_result_beats_cubic_interpolation(head, kept):
    """Scanners discard the outer slices of a slab, so the rest need not wrap around."""
    whole = scanned(head[:96, :8], (96, 8, 15), (96, 8, 30))
    scan, truth = Image(whole.data[..., kept], whole.affine), head[:96, :8]
    truth = truth[..., 2 * kept.start : 2 * kept.stop]
    result = mpflow.reconstruct(scan, contrast="t2")
    cubic = ndimage.zoom(scan.data, (1, 1, 2), mode="reflect", grid_mode=True)
    errors = [np.mean((volume - truth)[truth > 50] ** 2) for volume in (result.data, cubic)]
    assert errors[0] < 0.8 * errors[1]
    assert result.inferred["zero_filled_by"] == pytest.approx([1, 1, 2], abs=0.3)
    assert 0.5 < result.misfit < 1.5


@pytest.mark.parametrize(("width", "thickness"), [(None, 4), (1.5, 3)])
def test_a_stated_profile_applies_to_the_acquired_slices(head, width, thickness):
    settings = SuperResolution(profile="box", width=width)
    measured = settings.explain(scanned(head, (168, 24, 15), (168, 24, 30)), torch.device("cpu"))
    assert measured.findings["profiles"] == ["box"]
    assert measured.findings["thickness_mm"] == pytest.approx([thickness])
    assert measured.shape == head.shape
