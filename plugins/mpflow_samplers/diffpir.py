"""DiffPIR (Zhu et al. 2023)."""

import attrs
from attrs.validators import and_, ge, gt, le
from torch import Generator, Tensor

from mpflow.protocols import Posterior, State
from mpflow_samplers.schedules import geometric, renoised
from mpflow_samplers.steering import guidance_pull


@attrs.frozen
class DiffPIR:
    """Denoise, take an exact data step, and go to the next level with partly fresh noise."""

    steps: int = attrs.field(default=100, validator=ge(1))
    level: float = attrs.field(default=0.05, validator=gt(0))
    """The first noise level, added to the linear estimate."""
    last_level: float = attrs.field(default=0.01, validator=gt(0))
    """The last step's noise level."""
    stiffness: float = attrs.field(default=0.3, validator=gt(0))
    """λ in the data step, argmin ‖A x − y‖² + λ·(σ/s)²·‖x − d‖²."""
    fresh: float = attrs.field(default=0.7, validator=and_(ge(0), le(1)))
    """ζ: the share of each step's noise variance that is drawn anew."""
    guidance_weight: float = attrs.field(default=0.05, validator=ge(0))
    """How far guidance pulls a typical pixel at each step, as a share of the level."""

    def start(self, posterior: Posterior, seed: Tensor) -> State:
        return State(posterior.first + self.level * seed, posterior.first)

    def step(self, posterior: Posterior, state: State, generator: Generator) -> State:
        level, lower = (
            geometric(self.level, self.last_level, self.steps, state.step + i) for i in (0, 1)
        )
        clean = posterior.denoise(state.x, level).image
        clean = clean - guidance_pull(posterior, clean, self.guidance_weight * level)
        weight = self.stiffness * (posterior.noise / level) ** 2
        image = posterior.prox(clean, posterior.measurement, weight)
        x = renoised(state.x, image, level, lower, self.fresh, generator)
        return State(x, image, state.step + 1)
