"""Several coils, or one with a phase: sensitivity maps, then a masked FFT."""

from functools import cached_property

import attrs
import torch
from torch import Tensor

from mpflow.numerics.cg import conjugate_gradients
from mpflow.numerics.fourier import fft, ifft
from mpflow_operators.single_coil import PLANE, mask_undersampling


@attrs.frozen(eq=False, slots=False)
class MultiCoil:
    """Volume (rows, cols, slices) to k-space (coils, rows, cols, slices)."""

    sampled: Tensor  # bool (rows, cols, 1 or slices)
    maps: Tensor  # complex (coils, rows, cols, 1 or slices)
    real: bool = True  # whether the volume is, its phase being in the maps
    iterations: int = 8
    free_axes = (2,)

    @property
    def undersampling(self) -> tuple[float, ...]:
        return mask_undersampling(self.sampled)

    def select(self, axis: int, span: slice) -> "MultiCoil":
        sampled, maps = (t if t.shape[-1] == 1 else t[..., span] for t in (self.sampled, self.maps))
        return attrs.evolve(self, sampled=sampled, maps=maps)

    def forward(self, x: Tensor) -> Tensor:
        return fft(self.maps * x, PLANE) * self.sampled

    def adjoint(self, y: Tensor) -> Tensor:
        image = (self.maps.conj() * ifft(y * self.sampled, PLANE)).sum(0)
        return image.real if self.real else image

    def interpolate(self, y: Tensor) -> Tensor:
        """Zero filling."""
        return self.adjoint(y)

    @cached_property
    def _slices_first(self) -> tuple[Tensor, Tensor, tuple[int, ...]]:
        """Maps and uncentred mask laid out for the FFT, and the axes that the mask varies along."""
        mask = torch.fft.ifftshift(self.sampled, PLANE).permute(2, 0, 1)[:, None]
        axes = tuple(a for a in (-2, -1) if (mask != mask.narrow(a, 0, 1)).any()) or (-1,)
        return self.maps.permute(3, 0, 1, 2).contiguous(), mask.to(self.maps.dtype), axes

    def prox(self, x: Tensor, y: Tensor, weight: Tensor | float) -> Tensor:
        maps, mask, axes = self._slices_first

        def normal(v: Tensor) -> Tensor:
            coils = torch.fft.ifftn(torch.fft.fftn(maps * v[:, None], dim=axes) * mask, dim=axes)
            image = (maps.conj() * coils).sum(1)
            return image.real if self.real else image

        start = x.permute(2, 0, 1)
        target = self.adjoint(y).permute(2, 0, 1) - normal(start)
        change = conjugate_gradients(
            lambda v: normal(v) + weight * v, target, self.iterations, axes=(1, 2)
        )
        return (start + change).permute(1, 2, 0)


def ring_of_coils(shape: tuple[int, int], coils: int, generator: torch.Generator) -> Tensor:
    """Simulated maps (coils, rows, cols, 1): loops around the head, under a random smooth phase."""
    device, extent = generator.device, max(shape)
    y, x = ((2 * torch.arange(n, device=device) - n) / extent for n in shape)
    position = torch.complex(*torch.meshgrid(y, x, indexing="ij"))
    turn, reach, *phase = torch.rand(5, device=device, generator=generator)
    angles = 2 * torch.pi * (torch.arange(coils, device=device) / coils + turn)
    offsets = position - torch.polar(1.45 + 0.4 * reach.expand(coils), angles)[:, None, None]
    maps = torch.sgn(offsets) / (0.3 + offsets.abs() ** 2) ** 0.75
    terms = position.real, position.imag, position.abs() ** 2
    ramp = sum(4 * (amount - 0.5) * term for amount, term in zip(phase, terms, strict=True))
    return (maps / maps.norm(dim=0) * torch.exp(1j * ramp))[..., None]
