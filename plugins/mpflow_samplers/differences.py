"""Finite differences, as total variation needs them. Written to pass over memory few times."""

import torch
from torch import Tensor

Axes = tuple[int, ...]


def _pair(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Views without the last entry of an axis, and without the first."""
    length = x.shape[axis] - 1
    return x.narrow(axis, 0, length), x.narrow(axis, 1, length)


def gradient(x: Tensor, axes: Axes) -> Tensor:
    """Forward differences along a new first axis; zero at the far edge."""
    field = x.new_empty(len(axes), *x.shape)
    for part, axis in zip(field, axes, strict=True):
        here, beyond = _pair(x, axis)
        torch.sub(beyond, here, out=_pair(part, axis)[0])
        part.select(axis, -1).zero_()
    return field


def add_divergence(x: Tensor, field: Tensor, axes: Axes) -> Tensor:
    """x − ∇ᵀ field, as a new tensor."""
    total = x.clone(memory_format=torch.contiguous_format)
    for part, axis in zip(field, axes, strict=True):
        here, beyond = _pair(total, axis)
        flux, _ = _pair(part, axis)
        here.add_(flux)
        beyond.sub_(flux)
    return total


def dot(a: Tensor, b: Tensor) -> Tensor:
    """The product of two fields at each voxel."""
    total = a[0] * b[0]
    for left, right in zip(a[1:], b[1:], strict=True):
        total.addcmul_(left, right)
    return total


def edge_normals(aux: Tensor, coverage: Tensor, edge: float, axes: Axes) -> Tensor:
    """ξ = ∇g / √(|∇g|² + η²). The border of the guide's coverage does not count as an edge."""
    field = gradient(aux, axes)
    if not coverage.all():
        field *= gradient(coverage, axes) == 0
    return field.mul_(dot(field, field).add_(edge**2).rsqrt_())
