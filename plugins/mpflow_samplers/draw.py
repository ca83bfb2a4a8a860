"""Draws from the posterior, where the other samplers approach its mean."""

import attrs
from attrs.validators import and_, ge, gt, le
from torch import Generator

from mpflow.protocols import Posterior, State
from mpflow.toolkit import white_noise
from mpflow_samplers.schedules import Geometric, renoised
from mpflow_samplers.steering import guided_estimate


@attrs.frozen
class Draw(Geometric):
    """At each level, draws the clean image given the state and the measurement.

    Given the state alone, the image is taken to be N(d, r²) around the denoiser's estimate d.
    For a white Gaussian prior of standard deviation `spread`, that is exact.
    """

    steps: int = attrs.field(default=20, validator=ge(1))
    level: float = attrs.field(default=1.0, validator=gt(0))
    """The first noise level, added to the linear estimate."""
    spread: float = attrs.field(default=0.1, validator=gt(0))
    """τ in 1/r² = 1/s² + 1/τ²: how uncertain the prior alone leaves a pixel."""
    fresh: float = attrs.field(default=0.3, validator=and_(ge(0), le(1)))
    """The share of each step's noise variance that is drawn anew."""
    guidance_weight: float = attrs.field(default=0.05, validator=ge(0))
    """How far guidance pulls a typical pixel at each step, as a share of the level."""

    def step(self, posterior: Posterior, state: State, generator: Generator) -> State:
        level, lower = self.level_at(state.step), self.level_at(state.step + 1)
        clean = guided_estimate(posterior, state.x, level, self.guidance_weight)
        r, y = (level**-2 + self.spread**-2) ** -0.5, posterior.measurement
        # Perturbing both terms of the data step by their own noise makes its solution a draw:
        # it adds (I/r² + AᴴA/σ²)⁻¹(ε₁/r + Aᴴε₂/σ). Papandreou and Yuille 2010.
        clean = clean + r * white_noise(clean, generator)
        y = y + posterior.noise * white_noise(y, generator, posterior.slice_axis)
        image = posterior.prox(clean, y, (posterior.noise / r) ** 2)
        x = renoised(state.x, image, level, lower, self.fresh, generator)
        return State(x, image, state.step + 1)
