"""k-space of a head that is wrapped by half, against the k-space of the same head in place."""

import numpy as np
import pytest

from mpflow.data.phantom import head_phantom
from mpflow.scans.read import read_scan
from mpflow.scans.types import KSpace

HEAD = head_phantom((48, 56, 44), 4.0)["t2"].data.transpose(2, 0, 1)
SLAB = "partitions,coils,rows,cols"


def seen_by(coils, volume):
    u, v = np.meshgrid(*(np.linspace(-1, 1, n) for n in volume.shape[1:]), indexing="ij")
    turns = 2 * np.pi * np.arange(coils)[:, None, None] / coils
    return volume[:, None] * np.exp((1 + 0.8j) * (u * np.cos(turns) + v * np.sin(turns)))


def measure(images, step=1, axes=(2, 3), central=4):
    shifted = np.fft.ifftshift(images, axes)
    kspace = np.fft.fftshift(np.fft.fftn(shifted, axes=axes, norm="ortho"), axes)
    place = np.arange(images.shape[3]) - images.shape[3] // 2
    return (kspace * ((place % step == 0) | (np.abs(place) <= central))).astype("c8")


def assert_same(scan, expected):
    np.testing.assert_allclose(scan.data, expected.data, atol=1e-5 * np.abs(expected.data).max())


@pytest.mark.parametrize("axes", [(2, 3), (2,), (3,)])
@pytest.mark.parametrize("odd", [0, 1])
@pytest.mark.parametrize(("coils", "step"), [(1, 1), (1, 2), (4, 4)])
def test_a_wrapped_head_is_made_whole(axes, odd, coils, step):
    images = seen_by(coils, HEAD[21:23, odd:, odd:])
    scan = read_scan(measure(np.fft.fftshift(images, axes), step))
    expected = read_scan(measure(images, step))
    assert_same(scan, expected)
    assert "shifted by half" in scan.notes[0] and not expected.notes
    assert read_scan(scan).notes == scan.notes


@pytest.mark.parametrize("axes", [(0,), (0, 2, 3)])
@pytest.mark.parametrize("slices", [np.s_[:], np.s_[1:], np.s_[22:36]])
def test_partitions_are_made_whole_with_or_without_air(axes, slices):
    images = seen_by(2, HEAD[slices])
    scan = read_scan(measure(np.fft.fftshift(images, axes), 2, (0, 2, 3)), SLAB)
    expected = read_scan(measure(images, 2, (0, 2, 3)), SLAB)
    assert_same(scan, expected)
    assert "partitions" in scan.notes[0] and not expected.notes


def folded(volume):
    inner = volume[..., 12:-12].copy()
    inner[..., :12] += volume[..., -12:]
    inner[..., -12:] += volume[..., :12]
    return inner


@pytest.mark.parametrize(("step", "central"), [(1, 0), (2, 4), (2, 0), (3, 2)])
@pytest.mark.parametrize(
    "volume",
    [
        HEAD[21:23],
        np.roll(HEAD[21:23], (10, -12), (1, 2)),
        HEAD[21:23, 12:36, 12:44],
        HEAD[21:23, 24:, 20:],
        np.pad(HEAD[21:23, 24:], ((0, 0), (0, 24), (0, 0))),
        folded(HEAD[21:23]),
        np.concatenate([HEAD[21:23]] * 2, 2),
    ],
    ids=["centred", "off-centre", "filling", "cut", "at an edge", "folded", "two heads"],
)
def test_other_heads_are_left_alone(volume, step, central):
    kspace = measure(seen_by(3, volume), step, central=central)
    scan = read_scan(kspace)
    np.testing.assert_array_equal(scan.data, np.moveaxis(kspace, 0, 3))
    assert not scan.notes


def test_a_kspace_object_is_made_whole_by_its_reference_scan_and_is_not_changed():
    def scan_of(images):
        data, reference = measure(images, 3, central=0), measure(images, 99)
        data, reference = np.moveaxis(data, 0, 3), np.moveaxis(reference, 0, 3)
        return KSpace(data, data.any(0), calibration=reference)

    images = seen_by(3, HEAD[21:23])
    given = scan_of(np.fft.fftshift(images, (2, 3)))
    before, scan, expected = given.data.copy(), read_scan(given), scan_of(images)
    assert_same(scan, expected)
    np.testing.assert_allclose(scan.calibration, expected.calibration, atol=0.1)
    np.testing.assert_array_equal(given.data, before)
