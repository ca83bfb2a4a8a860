"""All stacks as one operator. Its measurement is their voxels in one row, weighted alike."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import attrs
import torch
from torch import Tensor

from mpflow.protocols import ForwardOperator
from mpflow.toolkit import damped_least_squares
from mpflow_operators.image.stacks.placed import Placed

FAINTEST = 0.25  # of a stack's full weight; beyond where it falls to this, the stack has ended


@attrs.frozen(eq=False, slots=False)
class JointStacks(ForwardOperator):
    """Time and memory grow in proportion to the number of stacks."""

    stacks: Sequence[Placed]
    weights: Sequence[Tensor]  # of each voxel; they make the noise white
    undersampling: tuple[float, ...]
    iterations: int  # of conjugate gradients in the data step
    # Each voxel's say in the interpolation. It stays, when `weights` are lowered by a conflict.
    shares: Sequence[Tensor] = attrs.Factory(lambda self: [w**2 for w in self.weights], True)

    def split(self, y: Tensor) -> Sequence[Tensor]:
        return y.split([len(weights) for weights in self.weights])

    def _volume(self, spectra: Iterator[Tensor]) -> Tensor:
        total = next(spectra)
        for spectrum in spectra:
            total += spectrum
        return torch.fft.irfftn(total, self.stacks[0].shape)

    def measurement(self) -> Tensor:
        return torch.cat([w * s.values for w, s in zip(self.weights, self.stacks, strict=True)])

    def forward(self, x: Tensor) -> Tensor:
        spectrum, pairs = torch.fft.rfftn(x), zip(self.stacks, self.weights, strict=True)
        return torch.cat([weights * stack.measure(spectrum) for stack, weights in pairs])

    def adjoint(self, y: Tensor) -> Tensor:
        parts = zip(self.stacks, self.weights, self.split(y), strict=True)
        return self._volume(stack.back(weights * part) for stack, weights, part in parts)

    def _weighted_sum(self, values: Iterable[Tensor]) -> Tensor:
        parts = zip(self.stacks, self.shares, values, strict=True)
        return self._volume(stack.interpolated(share * part) for stack, share, part in parts)

    @cached_property
    def _total_share(self) -> Tensor:
        least = FAINTEST * min(float(share.median()) for share in self.shares)
        return self._weighted_sum(map(torch.ones_like, self.shares)).clamp_(min=least)

    def interpolate(self, y: Tensor) -> Tensor:
        """The weighted mean of the stacks' cubic interpolations."""
        values = map(torch.div, self.split(y), self.weights)
        return self._weighted_sum(values) / self._total_share

    def prox(self, x: Tensor, y: Tensor, weight: Tensor | float) -> Tensor:
        """Stacks overlap little, so a few iterations are enough."""
        residual = y - self.forward(x)
        return x + damped_least_squares(
            self.forward, self.adjoint, residual, weight, self.iterations
        )
