"""Cutting a volume into slabs, tiles and views must not change what a local method gives."""

import attrs
import pytest
import torch

from mpflow.protocols import Estimate, State
from mpflow.recipe import component
from mpflow.solver.air import boxes_around, signal_cells
from mpflow.solver.planes import Plane
from mpflow.solver.problem import Guide, Method, Problem
from mpflow.solver.slabs import slabs
from mpflow.solver.solve import solve

SHAPE = (20, 24, 18)


class CopyAux:
    def bind(self, context):
        return lambda noisy, level, previous=None: Estimate(context.aux)


@attrs.frozen
class OneStep:
    steps = 1
    spread: float = 0.0

    def start(self, posterior, seed):
        return State(seed, posterior.first)

    def step(self, posterior, state, generator):
        return State(state.x, posterior.denoise(state.x, 1.0).image + self.spread * state.x, 1)


def problem_of(factors, generator, truth=None):
    operator = component("operator", {"name": "super-resolution", "factors": factors}).build(
        SHAPE, generator
    )
    truth = 1 + torch.rand(SHAPE, generator=generator) if truth is None else truth
    return Problem(operator, operator.forward(truth), 0.01, SHAPE, (Guide(truth),))


@pytest.mark.parametrize("factors", [[1, 1, 3], [3, 1, 1], [2, 2, 1], [2, 2, 2]])
@pytest.mark.parametrize("views", [1, 8])
def test_every_slice_returns_to_its_place(factors, views, generator, monkeypatch):
    monkeypatch.setattr("mpflow.solver.solve.batch_pixels", lambda device: 2000)
    problem = problem_of(factors, generator)
    mean, _ = solve(problem, Method(OneStep(), CopyAux(), views=views))
    torch.testing.assert_close(mean, problem.guides[0].image)


def test_draws_give_their_mean_and_standard_deviation(generator):
    problem = problem_of([1, 1, 3], generator)
    mean, std = solve(problem, Method(OneStep(0.5), CopyAux(), samples=5))
    assert float(std.square().mean()) == pytest.approx(0.25, rel=0.03)
    assert float((mean - problem.guides[0].image).var()) == pytest.approx(0.25 / 5, rel=0.05)


@pytest.mark.parametrize("pixels", [1, 2500, 10**6])
def test_neighbours_cross_slabs_and_stop_at_ends_and_blanks(pixels, generator):
    truth = torch.arange(1.0, 19).expand(SHAPE).clone()
    truth[..., 6] = 0
    parts = slabs(problem_of([2, 2, 1], generator, truth), Plane((2, 0, 1)), pixels)
    stacks = torch.cat([slab.context.aux_stack for _, slab in parts])[:, :, 0, 0].tolist()
    assert stacks[0] == [1, 1, 1, 2, 3]
    assert stacks[4] == [3, 4, 5, 6, 6]
    assert stacks[7] == [8, 8, 8, 9, 10]
    assert stacks[10] == [9, 10, 11, 12, 13]
    assert stacks[17] == [16, 17, 18, 18, 18]


def test_tiles_hold_the_signal_and_skip_the_noise(generator):
    slices = 0.02 * torch.randn(6, 96, 96, generator=generator)
    slices[2:4, 40:50, 60:96] += 0.3
    tiles = boxes_around(signal_cells(slices, 0.02), slices.shape, 10**6)
    assert tiles == [(slice(2, 4), slice(32, 64), slice(48, 96))]


def test_a_slice_does_not_feel_the_others_in_its_batch(slab, generator):
    truth = (
        torch.from_numpy(slab["t2"].data[40:104, 60:124, :4]) / 1000 * torch.tensor([1, 0, 3, 1])
    )
    settings = component("operator", {"name": "super-resolution", "factors": [4, 4, 1]})
    prior = component("prior", {"name": "flow", "stage": "flow", "conditioned": False})
    method = Method(component("sampler", {"name": "proximal"}), prior)

    def first_slice(volume):
        operator = settings.build(volume.shape, generator)
        return solve(Problem(operator, operator.forward(volume), 0.01, volume.shape), method)[0][
            ..., 0
        ]

    torch.testing.assert_close(first_slice(truth), first_slice(truth[..., :1]), atol=0.01, rtol=0)
