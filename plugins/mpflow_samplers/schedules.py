"""Noise levels s, and the move from one to the next, for states of the form x₁ + s·z."""

import attrs
from attrs.validators import ge, gt
from torch import Generator, Tensor

from mpflow.protocols import Posterior, State
from mpflow.toolkit import white_noise


@attrs.frozen
class Geometric:
    """The base of the samplers whose noise level falls geometrically."""

    steps: int = attrs.field(default=100, validator=ge(1))
    level: float = attrs.field(default=0.05, validator=gt(0))
    """The first noise level, added to the linear estimate. 100 is as good as pure noise."""
    last_level: float = attrs.field(default=0.01, validator=gt(0))
    """The last step's noise level."""

    def level_at(self, step: int) -> float:
        """The level before this step. After the last step no noise is left."""
        fall = (self.last_level / self.level) ** (step / max(self.steps - 1, 1))
        return self.level * fall if step < self.steps else 0.0

    def start(self, posterior: Posterior, seed: Tensor) -> State:
        return State(posterior.first + self.level * seed, posterior.first)


def renoised(
    noisy: Tensor, clean: Tensor, level: float, lower: float, fresh: float, generator: Generator
) -> Tensor:
    """`clean` at the lower level. A share `fresh` of the variance is new; the rest is `noisy`'s."""
    kept = (1 - fresh) ** 0.5 * (noisy - clean) / level
    return clean + lower * (kept + fresh**0.5 * white_noise(clean, generator))


def ancestral(
    noisy: Tensor, clean: Tensor, level: float, lower: float, generator: Generator
) -> Tensor:
    """DDPM's step (Ho et al. 2020): a draw of the next state, given this one and the clean one."""
    return renoised(noisy, clean, level, lower, max(1 - (lower / level) ** 2, 0), generator)
