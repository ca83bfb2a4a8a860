"""The contracts of samplers and seeders."""

import torch
from torch import Generator

from mpflow.numerics.random import white_noise
from mpflow.protocols import Posterior, Sampler, Seeder, State
from mpflow.solver.sampling import sample
from mpflow.testing import toys
from mpflow.testing.promises import Device, expect, expect_close, expect_like, seeded, untouched

_PHASES = (1.0, 0.6 + 0.8j)
_REPEATABLE = "all randomness must come from the generator that is passed"


def _advance(
    sampler: Sampler, posterior: Posterior, state: State, generator: Generator, until: int
) -> State:
    for step in range(state.step, until):
        with untouched(state.x, state.image):
            state = sampler.step(posterior, state, generator)
        expect(state.step == step + 1, "each step must add 1 to state.step")
        expect_like(state.image, posterior.first, "state.image")
    return state


def _check_sampler_on(sampler: Sampler, posterior: Posterior) -> None:
    def until_halfway(seed: int) -> tuple[State, Generator]:
        generator = seeded(posterior.first.device, seed)
        state = sampler.start(posterior, white_noise(posterior.first, generator))
        expect(state.step == 0, "start must give step 0")
        expect_like(state.image, posterior.first, "state.image")
        return _advance(sampler, posterior, state, generator, sampler.steps // 2), generator

    def finish(state: State, generator: Generator) -> torch.Tensor:
        return _advance(sampler, posterior, state, generator, sampler.steps).image

    whole = finish(*until_halfway(0))
    expect_close(finish(*until_halfway(0)), whole, 1e-5, _REPEATABLE)

    # A seeder stops several runs, and then goes on with one.
    stopped, generator = until_halfway(0)
    copy = generator.clone_state()
    until_halfway(1)
    for resumed in (generator, copy):
        expect_close(finish(stopped, resumed), whole, 1e-5, "a State must be all it needs to go on")
    fit, blank = (posterior.misfit(x).sum() for x in (whole, 0 * whole))
    expect(fit < 0.5 * blank, "the result must fit the measurement far better than a blank does")


@torch.no_grad()
def check_sampler(sampler: Sampler, device: Device = "cpu") -> None:
    """It repeats from a seed, stops and resumes, and fits the data; on real and complex slices."""
    for phase in _PHASES:
        posterior = toys.posterior(sampler, phase, device)
        with untouched(posterior):
            _check_sampler_on(sampler, posterior)


@torch.no_grad()
def check_seeder(seeder: Seeder, device: Device = "cpu") -> None:
    """It repeats from a seed, and gives a state that the sampler can finish."""
    sampler = toys.Wandering()
    for phase in _PHASES:
        posterior = toys.posterior(sampler, phase, device)
        with untouched(posterior):
            state = seeder.seed(sampler, posterior, seeded(device))
        expect(0 <= state.step <= sampler.steps, "it must not go past the sampler's last step")
        expect_like(state.x, posterior.first, "state.x")
        first, again = (sample(sampler, posterior, seeded(device), seeder) for _ in range(2))
        expect_close(again.image, first.image, 1e-5, _REPEATABLE)
