"""The paper's sampler: the flow, steered by gradients through the network."""

import attrs
from attrs.validators import ge, gt
from torch import Generator, Tensor

from mpflow.protocols import Posterior, State
from mpflow.toolkit import flow
from mpflow_samplers.steering import squared_operator_norm, step_size, through_prior


@attrs.frozen
class Guided:
    """Eq. 8: an Euler step of the flow, less α·∇(‖A x̂ − y‖ + λ·L_P) taken through the network."""

    steps: int = attrs.field(default=100, validator=ge(1))
    level: float = attrs.field(default=0.05, validator=gt(0))
    """The noise level s = (1 − t) / t of the warm start. 100 is as good as pure noise."""
    strength: float = attrs.field(default=0.3, validator=ge(0))
    """α, as a multiple of the step that the operator's norm calls for."""
    squared: bool = False
    """Square the residual's norm, as Eq. 8 is printed. Its authors run it unsquared."""
    guidance_weight: float = attrs.field(default=0.3, validator=ge(0))
    """Sets λ: how far guidance pulls a typical pixel over the whole run, as a share of `level`."""

    def start(self, posterior: Posterior, seed: Tensor) -> State:
        alpha = self.strength * step_size(posterior, squared_operator_norm(posterior), self.squared)
        x = flow.between(seed, posterior.first, flow.time_at(self.level))
        return State(x, posterior.first, carry=alpha)

    def step(self, posterior: Posterior, state: State, generator: Generator) -> State:
        interval = (1 - flow.time_at(self.level)) / self.steps
        time = flow.time_at(self.level) + state.step * interval
        level = flow.level_at(time)
        pull = self.guidance_weight * (level - flow.level_at(time + interval))
        noisy, alpha = state.x / time, state.carry
        clean, gradient = through_prior(posterior, noisy, level, alpha, self.squared, pull)
        # The gradient is with respect to x / t, so this is α_t = α·t². The denoiser magnifies x
        # by 1 / t, and a constant α would be unstable early on.
        correction = time * gradient
        x = state.x + interval * flow.velocity(state.x, clean, time) - correction
        return State(x, clean - correction, state.step + 1, alpha)
