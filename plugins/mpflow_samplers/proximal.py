"""The fast sampler: denoise, then take an exact data step."""

import attrs
from attrs.validators import and_, ge, gt, le
from torch import Generator, Tensor

from mpflow.protocols import Posterior, State
from mpflow.toolkit import white_noise
from mpflow_samplers.steering import guidance_pull


@attrs.frozen
class Proximal:
    """A few steps at falling noise levels, with no gradient through the network."""

    steps: int = attrs.field(default=4, validator=ge(1))
    level: float = attrs.field(default=0.2, validator=gt(0))
    """The first step's noise level s = (1 − t) / t."""
    decay: float = attrs.field(default=0.75, validator=and_(gt(0), le(1)))
    """Each level over the one before."""
    stiffness: float = attrs.field(default=1.0, validator=gt(0))
    """k in the data step, argmin ‖A x − y‖² + k·(σ/s)²·‖x − d‖²."""
    renoise: float = attrs.field(default=0.0, validator=ge(0))
    """Fresh noise before each step, as a share of the level: 1 for flow-stage weights."""
    guidance_weight: float = attrs.field(default=0.3, validator=ge(0))
    """How far guidance pulls a typical pixel at each step, as a share of the level."""

    @property
    def unrolled(self) -> bool:
        return not self.renoise

    def start(self, posterior: Posterior, seed: Tensor) -> State:
        return State(posterior.first + self.renoise * self.level * seed, posterior.first)

    def step(self, posterior: Posterior, state: State, generator: Generator) -> State:
        level = self.level * self.decay**state.step
        estimate = posterior.denoise(state.x, level, state.carry)
        spread = level if estimate.spread is None else estimate.spread
        weight = self.stiffness * (posterior.noise / spread) ** 2
        x = image = posterior.prox(estimate.image, posterior.measurement, weight)
        if posterior.guidance is not None:
            # The loss is taken after a data step, so that it acts on what was not measured.
            # The square root keeps a few steep pixels from overshooting while most hardly move.
            pull = guidance_pull(posterior, image, 1.0)
            change = self.guidance_weight * level * pull.sgn() * pull.abs().sqrt()
            x = image = posterior.prox(estimate.image - change, posterior.measurement, weight)
        if self.renoise:
            x = image + self.renoise * level * self.decay * white_noise(image, generator)
        return State(x, image, state.step + 1, estimate)
