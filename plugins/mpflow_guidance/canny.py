"""Canny's edge detector (1986), with a sigmoid in place of each comparison."""

import math

import attrs
import torch
from attrs.validators import and_, ge, gt, le
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

from mpflow.protocols import Context, GuidanceLoss
from mpflow.toolkit import eroded, masked_mean


def _filtered(slices: Tensor, down: list[float], across: list[float]) -> Tensor:
    """A separable correlation, as shifted sums: far quicker than a one-channel convolution."""
    for axis, taps in ((1, down), (2, across)):
        size, radius = slices.shape[axis], len(taps) // 2
        margins = (0, 0, radius, radius) if axis == 1 else (radius, radius, 0, 0)
        wide = pad(slices, margins, "replicate")
        slices = torch.zeros_like(slices)
        for offset, tap in enumerate(taps):
            slices = slices.add(wide.narrow(axis, offset, size), alpha=tap)
    return slices


def _higher_neighbour(slope: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """The larger of the slopes one pixel uphill and downhill, each interpolated from two pixels."""
    rows, cols = slope.shape[1:]
    wide = pad(slope, (1, 1, 1, 1))

    def shifted(row: int, col: int) -> Tensor:
        return wide[:, 1 + row : 1 + row + rows, 1 + col : 1 + col + cols]

    steep, same_sign = down.abs() > across.abs(), down * across > 0
    lean = down.abs().minimum(across.abs()) / down.abs().maximum(across.abs()).clamp(min=1e-12)

    def neighbour(side: int) -> Tensor:
        beside = torch.where(same_sign, shifted(0, side), shifted(0, -side))
        diagonal = torch.where(same_sign, shifted(side, side), shifted(side, -side))
        return torch.lerp(torch.where(steep, shifted(side, 0), beside), diagonal, lean)

    return neighbour(1).maximum(neighbour(-1))


@attrs.frozen
class Canny:
    """The mean squared difference between the soft Canny edges of a slice and of its guide."""

    sigma: float = attrs.field(default=1.0, validator=and_(gt(0), le(10)))
    """The smoothing's standard deviation, in pixels."""
    low: float = attrs.field(default=0.02, validator=ge(0))
    """The least slope of an edge that joins a strong one, in bright tissue per pixel."""
    high: float = attrs.field(default=0.04)
    """The least slope of a strong edge."""
    softness: float = attrs.field(default=0.01, validator=gt(0))
    """The width of each sigmoid, as a slope. Near zero, this is the ordinary detector."""
    reach: int = attrs.field(default=2, validator=and_(ge(0), le(200)))
    """How many pixels a strong edge is followed along a weak one."""

    @high.validator
    def _above_low(self, _: object, high: float) -> None:
        if high < self.low:
            raise ValueError(f"'high' must be at least 'low' ({self.low}): {high}")

    @property
    def _radius(self) -> int:
        return math.ceil(3 * self.sigma)

    def edges(self, slices: Tensor, mask: Tensor) -> Tensor:
        """From 0 to 1 at each pixel of the mask."""
        offsets = range(-self._radius, self._radius + 1)
        bell = [math.exp(-((offset / self.sigma) ** 2) / 2) for offset in offsets]
        bell = [tap / sum(bell) for tap in bell]
        smooth = _filtered(slices, bell, bell)
        change, mean = [-0.5, 0.0, 0.5], [0.25, 0.5, 0.25]  # Sobel's filter, of unit gain
        down, across = _filtered(smooth, change, mean), _filtered(smooth, mean, change)
        slope = (down**2 + across**2 + 1e-10).sqrt()

        def exceeds(bar: Tensor | float) -> Tensor:
            return torch.sigmoid((slope - bar) / self.softness)

        ridge = exceeds(_higher_neighbour(slope, down.detach(), across.detach())) * mask
        weak, edges = ridge * exceeds(self.low), ridge * exceeds(self.high)
        for _ in range(self.reach):
            edges = weak.minimum(max_pool2d(edges, 3, 1, 1))
        return edges

    def bind(self, context: Context) -> GuidanceLoss:
        # The end of the guide's field of view is not an edge.
        mask = eroded(context.coverage, self._radius + 2)
        aux = self.edges(context.aux, mask)
        return lambda slices: masked_mean((self.edges(slices, mask) - aux).square(), mask)
