"""All stacks as one operator. Its measurement is their voxels in one row, weighted alike."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import attrs
import torch
from torch import Tensor

from mpflow.protocols import ForwardOperator
from mpflow.toolkit import conjugate_gradients
from mpflow_operators.image.stacks.placed import Placed

FAINTEST = 0.25  # of a stack's full weight; beyond where it falls to this, the stack has ended


@attrs.frozen(eq=False, slots=False)
class JointStacks(ForwardOperator):
    """Time and memory grow in proportion to the number of stacks."""

    stacks: Sequence[Placed]
    weights: Sequence[Tensor]  # of each voxel; they make the noise white
    undersampling: tuple[float, ...]
    iterations: int  # of conjugate gradients in the data step

    def _each(self, y: Tensor) -> Iterator[tuple[Placed, Tensor]]:
        parts = y.split([len(weights) for weights in self.weights])
        for stack, weights, part in zip(self.stacks, self.weights, parts, strict=True):
            yield stack, weights * part

    def _volume(self, spectra: Iterator[Tensor]) -> Tensor:
        total = next(spectra)
        for spectrum in spectra:
            total += spectrum
        return torch.fft.irfftn(total, self.stacks[0].shape)

    def forward(self, x: Tensor) -> Tensor:
        spectrum, pairs = torch.fft.rfftn(x), zip(self.stacks, self.weights, strict=True)
        return torch.cat([weights * stack.measure(spectrum) for stack, weights in pairs])

    def adjoint(self, y: Tensor) -> Tensor:
        return self._volume(stack.back(part) for stack, part in self._each(y))

    def _weighted_sum(self, y: Tensor) -> Tensor:
        return self._volume(stack.interpolated(part) for stack, part in self._each(y))

    @cached_property
    def _total_weight(self) -> Tensor:
        least = FAINTEST * min(float(weights.median()) for weights in self.weights) ** 2
        return self._weighted_sum(torch.cat(list(self.weights))).clamp_(min=least)

    def interpolate(self, y: Tensor) -> Tensor:
        """The weighted mean of the stacks' cubic interpolations."""
        return self._weighted_sum(y) / self._total_weight

    def prox(self, x: Tensor, y: Tensor, weight: Tensor | float) -> Tensor:
        """x + Aᵀ(A·Aᵀ + weight)⁻¹(y − A x). Stacks overlap little, so few iterations solve it."""
        dual = conjugate_gradients(
            lambda u: self.forward(self.adjoint(u)) + weight * u,
            y - self.forward(x),
            self.iterations,
        )
        return x + self.adjoint(dual)
