"""The estimate against the noise that was added to a phantom."""

import numpy as np
import pytest
from scipy import fft, ndimage, stats

from mpflow.scans import noise as module
from mpflow.scans.noise import dct_matrix, image_noise

PEAK = 1000


def coarse(volume, factors):
    """Gaussian voxels, so that the finest detail is mostly anatomy."""
    blurred = ndimage.gaussian_filter(volume, [f / 2.355 * (f > 1) for f in factors])
    return blurred[tuple(slice(None, None, f) for f in factors)]


def noisy(clean, level, rician=False):
    real, imaginary = np.random.default_rng(0).normal(0, level, (2, *clean.shape))
    return (np.hypot(clean + real, imaginary) if rician else clean + real).astype(np.float32)


@pytest.fixture(scope="module")
def scans(slab, block):
    return {
        "4 mm pixels": coarse(slab["t2"].data, (4, 4, 1)),
        "8 mm pixels": coarse(slab["t2"].data, (8, 8, 1)),
        "thick slices with no background": coarse(block["t1"].data, (1, 1, 5)),
        "one slice": coarse(slab["t1"].data, (2, 2, 6)),
    }


@pytest.mark.parametrize("rician", [False, True])
@pytest.mark.parametrize("level", [10, 30, 100])
def test_noise_is_found(scans, level, rician):
    found = {name: image_noise(noisy(clean, level, rician)) for name, clean in scans.items()}
    assert found == pytest.approx(dict.fromkeys(scans, level), rel=0.2)


def test_anatomy_is_not_taken_for_noise(scans):
    assert max(map(image_noise, scans.values())) < 0.005 * PEAK


@pytest.mark.parametrize("background", [0, 1e-3])
def test_a_silenced_background_is_not_read(slab, background):
    clean = slab["t1"].data
    scan = np.where(clean > 50, noisy(clean, 30), background * noisy(clean * 0, 30))
    assert image_noise(scan) == pytest.approx(30, rel=0.1)


def test_blank_slices_and_extreme_voxels_change_nothing(scans):
    scan = noisy(scans["4 mm pixels"], 10)
    scan[:, :, 3] = 0
    scan.flat[::997], scan.flat[5::997] = 1e30, -1e9
    assert image_noise(scan) == pytest.approx(10, rel=0.15)


def test_whole_numbers(scans):
    scan = (noisy(scans["4 mm pixels"], 10, rician=True) / 5).round()
    assert image_noise(scan) == pytest.approx(2, rel=0.15)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units(scans, unit):
    scan = noisy(scans["4 mm pixels"], 20, rician=True)
    assert image_noise(scan * unit) == pytest.approx(image_noise(scan) * unit, rel=1e-3)


@pytest.mark.parametrize(("masked", "pixel"), [(False, 0.5), (False, 1), (True, 0.5)])
@pytest.mark.parametrize("zoom", [1.5, 2, 3])
def test_zero_filled_kspace(slab, zoom, masked, pixel):
    """As scanners save it: each voxel keeps its noise, and the finest detail holds none."""
    clean = slab["t1"].data[..., :4]
    parts = np.random.default_rng(0).normal(0, 30, (2, *clean.shape))
    kspace = fft.fftshift(fft.fft2(clean + parts[0] + 1j * parts[1], axes=(0, 1)), (0, 1))
    size = round(168 * zoom), round(200 * zoom)
    scan = zoom**2 * np.abs(fft.ifft2(kspace.astype("c8"), size, (0, 1)))
    if masked:
        scan *= ndimage.zoom(clean > 50, (zoom, zoom, 1), order=0)
    assert image_noise(scan, (pixel, pixel, 5)) == pytest.approx(30, rel=0.2)


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (2, 2, 1), (1, 1, 9), (3, 3, 1), (2, 2, 2), (9, 9, 9)]
)
@pytest.mark.parametrize("value", [0, 7])
def test_tiny_and_constant_images(shape, value):
    assert image_noise(np.full(shape, value, np.float32)) == pytest.approx(0, abs=1e-9)


def test_the_rice_table_is_scipys():
    means, variances = stats.rice.stats([0, 1, 2, 3, 5, 10])
    np.testing.assert_allclose(module._RICE_MEANS, means, atol=2e-3)
    np.testing.assert_allclose(module._RICE_VARIANCES, variances, atol=2e-3)


def test_the_dct_holds_a_cosine_in_each_row():
    waves = np.cos(np.pi * np.outer(np.arange(8), np.arange(8) + 0.5) / 8)
    expected = waves / np.linalg.norm(waves, axis=1, keepdims=True)
    np.testing.assert_allclose(dct_matrix(8), expected, atol=1e-12)
