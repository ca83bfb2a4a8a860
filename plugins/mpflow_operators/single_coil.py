"""One uniform coil: a masked FFT of each slice."""

from functools import cached_property

import attrs
import torch
from torch import Tensor

from mpflow.numerics.fourier import fft, ifft

PLANE = (-3, -2)


def mask_undersampling(mask: Tensor) -> tuple[float, ...]:
    """Which of rows and columns a (rows, cols, slices) mask thins out, and by how much."""
    rows, cols = (1 / float(mask.any(other).float().mean()) for other in (1, 0))
    return round(rows, 1), round(cols, 1), 1.0


@attrs.frozen(eq=False, slots=False)
class SingleCoil:
    """Volume (rows, cols, slices) to k-space of the same shape, zero where not sampled."""

    sampled: Tensor  # bool (rows, cols, 1 or slices)
    real: bool = True  # whether the volume is
    free_axes = (2,)

    @property
    def undersampling(self) -> tuple[float, ...]:
        return mask_undersampling(self.sampled)

    def select(self, axis: int, span: slice) -> "SingleCoil":
        shared = self.sampled.shape[2] == 1
        return self if shared else attrs.evolve(self, sampled=self.sampled[..., span])

    def forward(self, x: Tensor) -> Tensor:
        return fft(x, PLANE) * self.sampled

    def adjoint(self, y: Tensor) -> Tensor:
        image = ifft(y * self.sampled, PLANE)
        return image.real if self.real else image

    def interpolate(self, y: Tensor) -> Tensor:
        """Zero filling."""
        return self.adjoint(y)

    @cached_property
    def _normal(self) -> Tensor:
        """The spectrum of AᴴA, uncentred. A real image's sample at k also tells of −k."""
        mask = torch.fft.ifftshift(self.sampled.float(), PLANE)
        return (mask + mask.flip(PLANE).roll((1, 1), PLANE)) / 2 if self.real else mask

    def prox(self, x: Tensor, y: Tensor, weight: Tensor | float) -> Tensor:
        # AᴴA is a convolution, which needs no centring.
        spectrum = torch.fft.fftn(x, dim=PLANE)
        data = torch.fft.fftn(self.adjoint(y), dim=PLANE)
        step = (self._normal > 0) / (self._normal + weight)
        solved = torch.fft.ifftn(spectrum + step * (data - self._normal * spectrum), dim=PLANE)
        return solved.real if self.real else solved
