"""One uniform coil: a masked FFT of each slice."""

from functools import cached_property

import attrs
import torch
from torch import Tensor

from mpflow.protocols import ForwardOperator
from mpflow.toolkit import centring_ramps


def slices_first(volume: Tensor) -> Tensor:
    """A view with (rows, cols) last, where the FFT is fastest."""
    return volume.movedim(-1, 0)


def slices_last(stack: Tensor) -> Tensor:
    return stack.movedim(0, -1)


def mirrored(k: Tensor) -> Tensor:
    """The value at −k, over the last two axes of centred k-space."""
    return k.flip(-2, -1).roll([1 - size % 2 for size in k.shape[-2:]], (-2, -1))


@attrs.frozen(eq=False, slots=False)
class MaskedFourier(ForwardOperator):
    """What one coil and several coils have in common."""

    sampled: Tensor  # bool (rows, cols, 1 or slices)
    free_axes = (2,)

    @cached_property
    def undersampling(self) -> tuple[float, ...]:  # type: ignore[override]
        rows, cols = (1 / float(self.sampled.any(other).any(-1).float().mean()) for other in (1, 0))
        return round(rows, 1), round(cols, 1), 1.0

    @cached_property
    def _ramps(self) -> tuple[Tensor, Tensor]:
        """Two phase ramps that centre the FFT of each slice. The second also applies the mask."""
        before, after = centring_ramps(self.sampled.shape[:2], self.sampled.device)
        return before, after * slices_first(self.sampled).contiguous()


@attrs.frozen(eq=False, slots=False)
class SingleCoil(MaskedFourier):
    """Volume (rows, cols, slices) to k-space of the same shape, zero where not sampled."""

    real: bool = True  # whether the volume is real

    def select(self, axis: int, span: slice) -> "SingleCoil":
        shared = self.sampled.shape[2] == 1
        return self if shared else attrs.evolve(self, sampled=self.sampled[..., span])

    def forward(self, x: Tensor) -> Tensor:
        before, after = self._ramps
        return slices_last(torch.fft.fft2(before * slices_first(x), norm="ortho").mul_(after))

    def adjoint(self, y: Tensor) -> Tensor:
        before, after = self._ramps
        image = torch.fft.ifft2(after.conj() * slices_first(y), norm="ortho").mul_(before.conj())
        return slices_last(image.real if self.real else image)

    def interpolate(self, y: Tensor) -> Tensor:
        """Zero filling."""
        return self.adjoint(y)

    @cached_property
    def _normal(self) -> Tensor:
        """The spectrum of AᴴA where it is sampled. A real image's sample at k also tells of −k."""
        paired = mirrored(slices_first(self.sampled)) | (not self.real)
        return slices_last(0.5 + 0.5 * paired)

    def prox(self, x: Tensor, y: Tensor, weight: Tensor | float) -> Tensor:
        return x - self.adjoint((self.forward(x) - y) * (1 / (self._normal + weight)))
