"""Diffusion posterior sampling (Chung et al. 2023)."""

import attrs
from attrs.validators import ge
from torch import Generator, Tensor

from mpflow.protocols import Posterior, State
from mpflow_samplers.schedules import Geometric, ancestral
from mpflow_samplers.steering import squared_operator_norm, step_size, through_prior


@attrs.frozen
class DPS(Geometric):
    """An ancestral diffusion step, less ζ·∇‖A x̂ − y‖ taken through the network."""

    strength: float = attrs.field(default=0.3, validator=ge(0))
    """ζ, as a multiple of the step that the operator's norm calls for."""
    guidance_weight: float = attrs.field(default=0.3, validator=ge(0))
    """How far guidance pulls a typical pixel over the whole run, as a share of `level`."""

    def start(self, posterior: Posterior, seed: Tensor) -> State:
        zeta = self.strength * step_size(posterior, squared_operator_norm(posterior), False)
        return attrs.evolve(super().start(posterior, seed), carry=zeta)

    def step(self, posterior: Posterior, state: State, generator: Generator) -> State:
        level, lower = self.level_at(state.step), self.level_at(state.step + 1)
        pull = self.guidance_weight * (level - lower)
        # DPS steps on the variance-preserving state, x / √(1 + s²).
        zeta = state.carry * ((1 + level**2) * (1 + lower**2)) ** 0.5
        clean, gradient = through_prior(posterior, state.x, level, zeta, False, pull)
        x = ancestral(state.x, clean, level, lower, generator) - gradient
        return State(x, clean - gradient, state.step + 1, state.carry)
