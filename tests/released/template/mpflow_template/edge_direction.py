"""A guidance: normalised gradient fields, as in multi-modal registration."""

import attrs
import torch
from attrs.validators import gt
from torch import Tensor

from mpflow.protocols import Context, GuidanceLoss


def _slopes(slices: Tensor) -> Tensor:
    """Down and across each square of 2×2 pixels: (2, slices, rows − 1, cols − 1)."""
    down, across = slices.diff(dim=1), slices.diff(dim=2)
    return torch.stack([down[..., 1:] + down[..., :-1], across[:, 1:] + across[:, :-1]]) / 2


@attrs.frozen
class EdgeDirection:
    """The squared sine between a slice's edges and the aux's, wherever both have one."""

    edge: float = attrs.field(default=0.05, validator=gt(0))
    """Slopes below this, in bright tissue per pixel, count as noise."""

    def _normals(self, slices: Tensor) -> Tensor:
        slopes = _slopes(slices)
        return slopes / (slopes.square().sum(0) + self.edge**2).sqrt()

    def bind(self, context: Context) -> GuidanceLoss:
        covered = context.coverage.unfold(1, 2, 1).unfold(2, 2, 1).amin((3, 4))
        aux_down, aux_across = self._normals(context.aux) * covered

        def loss(slices: Tensor) -> Tensor:
            # A cross product is zero where the aux is flat, so a lesion that it lacks is free.
            down, across = self._normals(slices)
            return (down * aux_across - across * aux_down).square().mean((1, 2))

        return loss
