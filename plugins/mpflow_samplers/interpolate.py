"""The baseline that does nothing."""

import attrs
from torch import Generator, Tensor

from mpflow.protocols import Posterior, State


@attrs.frozen
class Interpolate:
    """What a viewer would show: cubic interpolation of an image, zero filling of k-space."""

    steps = 1
    uses_prior = False
    uses_guidance = False

    def start(self, posterior: Posterior, seed: Tensor) -> State:
        return State(posterior.interpolated, posterior.interpolated)

    def step(self, posterior: Posterior, state: State, generator: Generator) -> State:
        return attrs.evolve(state, step=state.step + 1)
