"""DiffPIR (Zhu et al. 2023)."""

import attrs
from attrs.validators import and_, ge, gt, le
from torch import Generator

from mpflow.protocols import Posterior, State
from mpflow_samplers.schedules import Geometric, renoised
from mpflow_samplers.steering import guided_estimate


@attrs.frozen
class DiffPIR(Geometric):
    """Denoise, take an exact data step, and go to the next level with partly fresh noise."""

    stiffness: float = attrs.field(default=0.3, validator=gt(0))
    """λ in the data step, argmin ‖A x − y‖² + λ·(σ/s)²·‖x − d‖²."""
    fresh: float = attrs.field(default=0.7, validator=and_(ge(0), le(1)))
    """ζ: the share of each step's noise variance that is drawn anew."""
    guidance_weight: float = attrs.field(default=0.05, validator=ge(0))
    """How far guidance pulls a typical pixel at each step, as a share of the level."""

    def step(self, posterior: Posterior, state: State, generator: Generator) -> State:
        level, lower = self.level_at(state.step), self.level_at(state.step + 1)
        clean = guided_estimate(posterior, state.x, level, self.guidance_weight)
        weight = self.stiffness * (posterior.noise / level) ** 2
        image = posterior.prox(clean, posterior.measurement, weight)
        x = renoised(state.x, image, level, lower, self.fresh, generator)
        return State(x, image, state.step + 1)
