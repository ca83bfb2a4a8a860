"""Conjugate gradients."""

from collections.abc import Callable

import torch
from torch import Tensor


def inner(a: Tensor, b: Tensor, axes: tuple[int, ...] | None = None) -> Tensor:
    """The real inner product over `axes` (all by default), which are kept with length 1."""
    return (a.conj() * b).real.sum(axes or tuple(range(a.ndim)), keepdim=True)


def conjugate_gradients(
    normal: Callable[[Tensor], Tensor],
    target: Tensor,
    iterations: int,
    tolerance: float = 1e-5,
    axes: tuple[int, ...] | None = None,
    energy: Callable[[Tensor], Tensor] | None = None,
) -> Tensor:
    """Solve normal(x) = target from zero, for a symmetric positive map.

    With `axes`, each index of the other axes is its own system, and does not feel the rest.
    `energy` is a cheaper way to ⟨v, normal(v)⟩, which is all that the last iteration needs.
    """
    x, residual, direction = torch.zeros_like(target), target, target
    size = inner(residual, residual, axes)
    enough = size * tolerance**2
    for left in reversed(range(iterations)):
        active = size > enough
        if not active.any():
            break
        if energy and not left:
            mapped, curvature = None, energy(direction)
        else:
            mapped = normal(direction)
            curvature = inner(direction, mapped, axes)
        active = active & (curvature > 0)
        step = active * size / torch.where(active, curvature, 1)
        x = x.addcmul(step, direction)
        if mapped is None:
            break
        residual = residual.addcmul(step, mapped, value=-1)
        size, before = inner(residual, residual, axes), size
        direction = residual + active * size / torch.where(active, before, 1) * direction
    return x


def damped_least_squares(
    forward: Callable[[Tensor], Tensor],
    adjoint: Callable[[Tensor], Tensor],
    target: Tensor,
    weight: Tensor | float,
    iterations: int,
) -> Tensor:
    """argmin over v of ‖A v − target‖² + weight·‖v‖²."""

    def energy(v: Tensor) -> Tensor:
        seen = forward(v)
        return inner(seen, seen).sum() + inner(v, weight * v)

    return conjugate_gradients(
        lambda v: adjoint(forward(v)) + weight * v, adjoint(target), iterations, energy=energy
    )
