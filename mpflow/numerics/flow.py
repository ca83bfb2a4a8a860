"""Rectified flow, x_t = (1 − t)·z + t·x₁ (Eq. 4), in terms of a denoiser.

Dividing by t gives x₁ + s·z with s = (1 − t) / t, so one network serves both views.
"""

from typing import TypeVar

from torch import Tensor

Scalar = TypeVar("Scalar", float, Tensor)


def level_at(time: Scalar) -> Scalar:
    return (1 - time) / time


def time_at(level: Scalar) -> Scalar:
    return 1 / (1 + level)


def between(noise: Tensor, clean: Tensor, time: float | Tensor) -> Tensor:
    """x_t."""
    return (1 - time) * noise + time * clean


def velocity(x: Tensor, clean: Tensor, time: float | Tensor) -> Tensor:
    """The v for which clean = x + (1 − t)·v. The paper prints this with a minus, in error."""
    return (clean - x) / (1 - time)
