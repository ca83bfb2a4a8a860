"""What each variation does to a crop, on heads whose values are known in closed form."""

import attrs
import numpy as np
import pytest
import torch

from mpflow.data import augment, marks, slices
from mpflow.data.crops import CropSource, Variation
from mpflow.data.training_scan import TrainingScan

NONE = Variation(**dict.fromkeys(attrs.fields_dict(Variation), 0.0))
FLAT, ALL = torch.full((48, 48, 48), 0.5).half(), (0, 1, 2)


@pytest.fixture(autouse=True)
def no_shading(monkeypatch):
    monkeypatch.setattr(augment, "shade", lambda stack, rng: stack)


def draw(volume, others, other_normals=None, normals=ALL, **chances):
    centre = np.array([[14, 20, 24]])
    scan = TrainingScan(
        "a", 0, "t2", volume, others, (1, 1, 1), normals, centre, other_normals or {}
    )
    source = CropSource([scan], attrs.evolve(NONE, **chances))
    return source.draw(40, (24, 24), torch.Generator().manual_seed(0))


@pytest.mark.parametrize("setting", ["marks", "aux_marks"])
def test_marks_are_in_one_image_and_where_the_map_says(setting):
    crops = draw(FLAT, {"t1": FLAT}, **{setting: 1})
    changed, plain = (crops.target, crops.aux)[:: 1 if setting == "marks" else -1]
    assert (plain == 0.5).all()
    assert changed.max() > 0.9
    assert 0 <= changed.min() < 0.2
    assert (crops.marked[changed[:, 2] != 0.5] == 1).all()
    assert (crops.marked == 0).float().mean() > 0.2


def test_a_guide_that_is_left_out_marks_nothing():
    assert not draw(FLAT, {"t1": FLAT}, aux_marks=1, no_aux=1).marked.any()


def test_a_rod_has_a_capsules_volume_whatever_the_voxels(monkeypatch):
    monkeypatch.setattr(marks, "_MOST", 1)
    kind = marks.Kind(1, (4, 4), (6, 6), bright=(0.2, 0.2), dark=(0.2, 0.2))
    voxel, volumes = np.array([0.8, 0.5, 1]), []
    for seed in range(9):
        rng = np.random.default_rng(seed)
        stack, _ = marks.add_marks(torch.full((21, 200, 100), 0.5), voxel, kind, rng)
        volumes.append((stack - 0.5).abs().sum() / 0.2 * voxel.prod())
    assert np.median(volumes) == pytest.approx(np.pi * 4 * 6 + 4 / 3 * np.pi * 8, rel=0.1)


def test_strong_noise_is_reached_and_weak_noise_stays_common():
    rng, air = np.random.default_rng(0), torch.zeros(1, 40, 40)
    levels = [augment.add_noise(air, rng, 0.25).square().mean().div(2).sqrt() for _ in range(200)]
    assert 0.22 < max(levels) < 0.26
    assert np.median(levels) < 0.08


@pytest.mark.parametrize("seed", range(4))
def test_thick_slices_keep_a_ramp_and_lose_fine_detail(seed):
    positions = np.arange(28.0, 33)
    slab, weights = slices.thick_slices(5, np.random.default_rng(seed))(positions, 60)
    np.testing.assert_allclose(weights @ np.arange(60)[slab], positions, atol=0.1)
    assert np.abs(weights @ (-1) ** np.arange(60)[slab]).max() < 0.3


def test_a_sliced_guide_is_blurred_along_one_axis_and_any_axis():
    noise = torch.rand(FLAT.shape, generator=torch.Generator().manual_seed(0)).half()
    aux = draw(noise, {"t1": noise}, sliced_aux=1).aux
    steps = torch.stack([aux.diff(dim=axis).std((1, 2, 3)) for axis in (1, 2, 3)], 1)
    assert set(steps.argmin(1).tolist()) == {0, 1, 2}
    assert (steps.amin(1) < 0.85 * steps.median(1).values).all()


def test_a_wrong_guide_is_mirrored_or_displaced():
    noise = torch.rand(FLAT.shape, generator=torch.Generator().manual_seed(0)).half()
    crops = draw(noise, {"t1": noise.flip(0)}, wrong_aux=1, other_plane=0.6)
    restored = (crops.aux - crops.target).abs().amax((1, 2, 3)) < 1e-5
    assert 12 < restored.sum() < 28
    crops = draw(noise, {"t1": noise}, wrong_aux=1, other_plane=0.6)
    assert (crops.aux - crops.target).abs().mean((1, 2, 3)).min() > 0.2


def test_a_sharp_guide_is_preferred_and_an_enhanced_t1_is_called_t1():
    others, normals = {"flair": FLAT, "t1c": FLAT}, {"flair": (2,), "t1c": ALL}
    for chance, expected in (0, {"flair", "t1"}), (1, {"t1"}):
        crops = draw(FLAT, others, normals, other_plane=1, sharp_aux=chance)
        assert {aux for _, aux in crops.contrasts} == expected


def test_a_scan_is_never_its_own_guide():
    crops = draw(FLAT, {}, partial_aux=0.5)
    assert not crops.aux.any()
    assert not crops.coverage.any()
