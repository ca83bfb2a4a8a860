"""Diffusion posterior sampling (Chung et al. 2023)."""

import attrs
from attrs.validators import ge, gt
from torch import Generator, Tensor

from mpflow.protocols import Posterior, State
from mpflow_samplers.schedules import ancestral, geometric
from mpflow_samplers.steering import squared_operator_norm, step_size, through_prior


@attrs.frozen
class DPS:
    """An ancestral diffusion step, less ζ·∇‖A x̂ − y‖ taken through the network."""

    steps: int = attrs.field(default=100, validator=ge(1))
    level: float = attrs.field(default=0.05, validator=gt(0))
    """The first noise level, added to the linear estimate. 100 is as good as pure noise."""
    last_level: float = attrs.field(default=0.01, validator=gt(0))
    """The last step's noise level."""
    strength: float = attrs.field(default=0.3, validator=ge(0))
    """ζ, as a multiple of the step that the operator's norm calls for."""
    guidance_weight: float = attrs.field(default=0.3, validator=ge(0))
    """How far guidance pulls a typical pixel over the whole run, as a share of `level`."""

    def start(self, posterior: Posterior, seed: Tensor) -> State:
        zeta = self.strength * step_size(posterior, squared_operator_norm(posterior), False)
        return State(posterior.first + self.level * seed, posterior.first, carry=zeta)

    def step(self, posterior: Posterior, state: State, generator: Generator) -> State:
        level, lower = (
            geometric(self.level, self.last_level, self.steps, state.step + i) for i in (0, 1)
        )
        pull = self.guidance_weight * (level - lower)
        # DPS steps on the variance-preserving state, x / √(1 + s²).
        zeta = state.carry * ((1 + level**2) * (1 + lower**2)) ** 0.5
        clean, gradient = through_prior(posterior, state.x, level, zeta, False, pull)
        x = ancestral(state.x, clean, level, lower, generator) - gradient
        return State(x, clean - gradient, state.step + 1, state.carry)
