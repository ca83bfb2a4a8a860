"""Driving a sampler."""

from torch import Generator

from mpflow.numerics.random import white_noise
from mpflow.protocols import Posterior, Sampler, Seeder, State


def advance(
    sampler: Sampler, posterior: Posterior, state: State, generator: Generator, until: int
) -> State:
    """Go on from `state` until that many steps are done."""
    while state.step < min(until, sampler.steps):
        state = sampler.step(posterior, state, generator)
    return state


def sample(
    sampler: Sampler, posterior: Posterior, generator: Generator, seeder: Seeder | None = None
) -> State:
    """One whole run."""
    if seeder is None:
        state = sampler.start(posterior, white_noise(posterior.first, generator))
    else:
        state = seeder.seed(sampler, posterior, generator)
    return advance(sampler, posterior, state, generator, sampler.steps)
