"""Noise levels s, and the move from one to the next, for states of the form x₁ + s·z."""

from torch import Generator, Tensor

from mpflow.toolkit import white_noise


def geometric(first: float, last: float, steps: int, step: int) -> float:
    """The level before this step. After the last step no noise is left."""
    return first * (last / first) ** (step / max(steps - 1, 1)) if step < steps else 0.0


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
