"""The operator for several stacks, against closed forms and stacks that SciPy simulated."""

import numpy as np
import pytest
import torch
from nibabel.affines import apply_affine, from_matvec

from mpflow.scans.read import read_image
from mpflow.scans.types import Stacks
from mpflow_operators.image.stacks.placed import Placed, profile_responses
from mpflow_operators.image.stacks.settings import SeveralStacks
from tests.stacks import GRID, NOISE, STILL, changed, distance, rigid, stack, truth

TILT = rigid((12, -8, 20))


def explained(*images, motions=None, grid=GRID):
    scan = Stacks(tuple(map(read_image, images)), motions or (STILL,) * len(images), grid)
    return SeveralStacks().explain(scan, torch.device("cpu"))


@pytest.mark.parametrize("profile", ["gaussian", "box"])
@pytest.mark.parametrize("width", [1, 0.6])
def test_a_tilted_stack_of_a_plane_wave_is_the_wave_averaged_across_each_slice(profile, width):
    shape, size, cycles = (40, 36, 32), (12, 12, 4), np.array([2 / 40, -1 / 36, 3 / 32])
    mapping = from_matvec(TILT[:3, :3] * [1, 1, 4], [14, 12, 8])
    indices = [torch.arange(float(n)) for n in size]
    responses = profile_responses({2: {profile: 1.0}}, {2: width})
    placed = Placed.of(torch.zeros(size), indices, mapping, responses, shape, np.ones(3))
    wave = np.cos(2 * np.pi * np.indices(shape).T @ cycles).T
    measured = placed.measure(torch.fft.rfftn(torch.tensor(wave, dtype=torch.float32)))

    across = np.linspace(-2, 2, 4000)
    weights = 0.5 ** (2 * across / width) ** 2 if profile == "gaussian" else abs(across) < width / 2
    voxels = np.indices(size).reshape(3, -1).T[:, None] + np.outer(across, [0, 0, 1])
    wanted = np.cos(2 * np.pi * apply_affine(mapping, voxels) @ cycles) @ weights / weights.sum()
    np.testing.assert_allclose(measured, wanted, atol=3e-3)


def test_on_anisotropic_voxels_the_head_explains_its_stacks_and_the_adjoint_holds(generator):
    grid = (60, 48, 40), from_matvec(np.diag([0.8, 1, 1.2]), [-23.6, -23.5, -23.4])
    measured = explained(stack("t2"), stack("t2", 0, tilt=TILT), grid=grid)
    operator, full = measured.operator, measured.full_shape
    corner = from_matvec(np.eye(3), -(np.subtract(full, grid[0]) // 2))
    head = torch.from_numpy(truth("t2", full, grid[1] @ corner))
    residual = operator.forward(head) - measured.measurement
    assert residual.abs().median() < 1.2 * measured.noise

    x, y = (torch.randn(like.shape, generator=generator) for like in (head, residual))
    forward, back = (operator.forward(x) * y).sum(), (x * operator.adjoint(y)).sum()
    assert float(forward) == pytest.approx(float(back), rel=1e-3)


@pytest.mark.parametrize("motion", [rigid(shift=(0.3, -0.2, 0.2)), rigid((1, -1, 2), (1, 0, -1))])
def test_motion_that_registration_left_is_found(motion):
    found = explained(stack("t2"), stack("t2", 1, tilt=TILT, motion=motion)).findings["stacks"]
    assert distance(found[0]["transform"], STILL) < 1e-4
    assert distance(found[1]["transform"], motion) < 0.14 + 0.06 * distance(motion, STILL)


@pytest.mark.parametrize("shared", [1, 3])
def test_slabs_that_share_a_few_slices_stay_in_place(shared):
    slabs = stack("t2").slicer[:, :, : 5 + shared], stack("t2", noise=9).slicer[:, :, 5:]
    assert distance(explained(*slabs).findings["stacks"][1]["transform"], STILL) < 0.35


def test_gain_and_unequal_noise_are_found():
    bright = changed(stack("t2", 1, noise=4 * NOISE), lambda data: 3 * data)
    measured = explained(stack("t2"), bright)
    first, second = measured.findings["stacks"]
    assert (first["gain"], second["gain"]) == pytest.approx((1, 3), rel=0.03)
    assert second["noise"] == pytest.approx(12 * NOISE, rel=0.3)
    quiet, noisy = (weights.median() for weights in measured.operator.weights)
    assert 2 < quiet / noisy < 5


def test_a_slab_takes_its_gain_from_a_later_stack_that_joins_it_to_the_first():
    whole = stack("t2")
    upper = changed(whole.slicer[:, :, 7:], lambda data: 2 * data)
    upper.dataobj[:6, :6] *= 2  # a bright spot, which misleads a gain that is read from one stack
    found = explained(whole.slicer[:, :, :5], upper, stack("t2", 1)).findings["stacks"]
    assert [one["gain"] for one in found] == pytest.approx([1, 2, 1], rel=0.06)
