import numpy as np
import pytest
from scipy import ndimage

import mpflow
from mpflow.data.phantom import head_phantom
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.levels import image_levels
from mpflow.scans.types import Image


def levels_of(data):
    return image_levels(Image(data.astype(np.float32), np.eye(4)))


def noisy(clean, level):
    return clean + np.random.default_rng(0).normal(0, level, clean.shape)


def test_scale_is_a_percentile_of_the_tissue_alone():
    tissue = np.linspace(200, 1000, 4000)
    volume = np.concatenate([tissue, np.full(60_000, 5.0), np.zeros(16_000)]).reshape(40, 50, 40)
    assert intensity_scale(volume) == pytest.approx(996, abs=0.5)


def test_hot_voxels_do_not_move_a_small_scan(slab):
    scan = noisy(slab["t2"].data[::6, ::6, :1], 10)
    clean = levels_of(scan)
    scan[10, 10:17] = 1e8
    hot = levels_of(scan)
    assert hot.scale == pytest.approx(clean.scale, rel=0.02)
    assert hot.findings == {"clipped_voxels": 7}
    np.testing.assert_array_equal(hot.data[11:], clean.data[11:])
    assert hot.data.max() < 10 * clean.scale


@pytest.mark.parametrize("offset", [-2000, -300, -80, 150, 32768])
@pytest.mark.parametrize("masked", [False, True])
def test_an_offset_is_found(slab, offset, masked):
    clean = slab["t2"].data
    scan = noisy(clean, 10) * (clean > 50 if masked else 1)
    plain, moved = levels_of(scan), levels_of(scan + offset)
    assert plain.findings == {}
    assert moved.offset == pytest.approx(offset, abs=0 if masked else 3)
    assert moved.scale == pytest.approx(plain.scale, rel=0.01)
    assert moved.noise == pytest.approx(plain.noise, rel=0.05)


def test_z_scores_inside_a_mask_keep_their_noise(slab):
    clean = slab["t1"].data
    found = levels_of(np.where(clean > 50, noisy(clean, 20) - 600, 0) / 200)
    assert found.noise == pytest.approx(0.1, rel=0.15)
    assert found.data.min() > -5 * found.noise


@pytest.mark.parametrize("level", [0, 10, 100])
@pytest.mark.parametrize("contrast", ["t1", "t2", "flair"])
def test_dark_tissue_and_rayleigh_air_are_no_offset(slab, block, contrast, level):
    for head in (slab, block):
        scan = noisy(head[contrast].data, level)
        assert levels_of(scan).offset == 0
        assert levels_of(np.abs(scan)).offset == 0


@pytest.mark.parametrize("factors", [[1, 1, 5], [4, 4, 1]])
def test_white_matter_that_covers_two_faces_of_a_crop_is_no_offset(factors):
    crop = head_phantom((64, 72, 30))["t2"]
    scan = mpflow.simulate(crop, settings={"operator": {"factors": factors}}).scan
    assert image_levels(scan).offset == 0


def test_an_offset_is_found_where_the_head_touches_four_faces(slab):
    scan = noisy(np.pad(slab["t2"].data[:, 20:-20], ((20, 20), (0, 0), (0, 0))), 10) + 300
    assert levels_of(scan).offset == pytest.approx(300, abs=3)


@pytest.mark.parametrize("side", [10, 60])
def test_negative_tissue_keeps_its_sign_and_beats_cubic_interpolation(slab, side):
    """Fluid in real inversion recovery, whether there is little of it or much."""
    truth = slab["t1"].data[..., :1].copy()
    truth[54 : 54 + side, 70 : 70 + side] = -700
    scan = noisy(truth.reshape(84, 2, 100, 2, 1).mean((1, 3)), 10).astype(np.float32)
    result = mpflow.reconstruct(Image(scan, np.diag([2.0, 2, 1, 1])), contrast="t1")
    cubic = ndimage.zoom(scan, (2, 2, 1), mode="reflect", grid_mode=True)
    assert result.inferred["noise"] == pytest.approx(10, rel=0.2)
    assert np.median(result.data[truth < 0]) == pytest.approx(-700, abs=20)
    assert np.median(result.data[truth == 0]) == pytest.approx(0, abs=3)
    assert np.std(result.data - truth) < np.std(cubic - truth)
