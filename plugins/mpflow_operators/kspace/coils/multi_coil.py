"""Several coils, or one with a phase: sensitivity maps, then a masked FFT."""

from collections.abc import Callable
from functools import cached_property
from math import prod

import attrs
import torch
from torch import Tensor

from mpflow.toolkit import conjugate_gradients
from mpflow_operators.kspace.single_coil import MaskedFourier, slices_first, slices_last

# A simulated coil's distance from the centre, its random extra, and its fall-off; chosen by trial.
_RADIUS, _EXTRA, _SOFTENING, _FALL = 1.45, 0.4, 0.3, 0.75


@attrs.frozen(eq=False, slots=False)
class MultiCoil(MaskedFourier):
    """Volume (rows, cols, slices) to k-space (coils, rows, cols, slices)."""

    maps: Tensor  # complex (coils, rows, cols, 1 or slices)
    real: bool = True  # whether the volume is real, with its phase in the maps
    iterations: int = 8  # at most, of conjugate gradients in the data step
    tolerance: float = 1e-5  # the share of its residual at which they stop

    def select(self, axis: int, span: slice) -> "MultiCoil":
        sampled, maps = (t if t.shape[-1] == 1 else t[..., span] for t in (self.sampled, self.maps))
        return attrs.evolve(self, sampled=sampled, maps=maps)

    # Coils are taken one at a time: the work stays in the cache, and memory does not grow.

    def forward(self, x: Tensor) -> Tensor:
        before, after = self._ramps
        turned = before * slices_first(x)
        y = turned.new_empty(len(turned), len(self.maps), *before.shape)
        for coil, sensitivity in enumerate(self.maps):
            spectrum = torch.fft.fft2(turned * slices_first(sensitivity), norm="ortho")
            y[:, coil] = spectrum.mul_(after)
        return slices_last(y)

    def adjoint(self, y: Tensor) -> Tensor:
        # The conjugate of the transpose, so that the maps need no conjugating.
        before, after = self._ramps
        image = y.new_zeros(y.shape[-1], *before.shape)
        for sensitivity, samples in zip(self.maps, y, strict=True):
            coil = torch.fft.fft2(after * slices_first(samples).conj(), norm="ortho")
            image.addcmul_(slices_first(sensitivity), coil)
        image = slices_last(image.mul_(before))
        return image.real if self.real else image.conj_physical()

    def interpolate(self, y: Tensor) -> Tensor:
        """Zero filling."""
        image = self.adjoint(y)
        return image / sum(((m * m.conj()).real for m in self.maps), 1e-12)

    @cached_property
    def _normal(self) -> Callable[[Tensor], Tensor]:
        """AᴴA on (slices, rows, cols). It convolves each coil's image, which needs no centring."""
        mask = torch.fft.ifftshift(slices_first(self.sampled), (-2, -1))
        axes = [axis for axis in (-2, -1) if (mask != mask.narrow(axis, 0, 1)).any()] or [-1]
        passed = mask.to(self.maps.dtype).contiguous() / prod(mask.shape[axis] for axis in axes)
        maps = self.maps.movedim(-1, 1).contiguous()
        conjugates, real = maps.conj_physical(), self.real

        def normal(v: Tensor) -> Tensor:
            v = v.to(maps.dtype)
            image = torch.zeros_like(v)
            for sensitivity, conjugate in zip(maps, conjugates, strict=True):
                spectrum = torch.fft.fftn(sensitivity * v, dim=axes).mul_(passed)
                image.addcmul_(conjugate, torch.fft.ifftn(spectrum, dim=axes, norm="forward"))
            return image.real if real else image

        return normal

    def prox(self, x: Tensor, y: Tensor, weight: Tensor | float) -> Tensor:
        start = slices_first(x).contiguous()
        target = slices_first(self.adjoint(y)).contiguous() - self._normal(start)
        change = conjugate_gradients(
            lambda v: self._normal(v) + weight * v, target, self.iterations, self.tolerance, (1, 2)
        )
        return slices_last(start + change)


def ring_of_coils(shape: tuple[int, int], coils: int, generator: torch.Generator) -> Tensor:
    """Simulated maps (coils, rows, cols, 1): loops around the head, under a random smooth phase."""
    device, extent = generator.device, max(shape)
    y, x = ((2 * torch.arange(n, device=device) - n) / extent for n in shape)
    position = torch.complex(*torch.meshgrid(y, x, indexing="ij"))
    turn, reach, *phase = torch.rand(5, device=device, generator=generator)
    angles = 2 * torch.pi * (torch.arange(coils, device=device) / coils + turn)
    offsets = position - torch.polar(_RADIUS + _EXTRA * reach.expand(coils), angles)[:, None, None]
    maps = torch.sgn(offsets) / (_SOFTENING + offsets.abs() ** 2) ** _FALL
    terms = position.real, position.imag, position.abs() ** 2
    parts = [4 * (amount - 0.5) * term for amount, term in zip(phase, terms, strict=True)]
    return (maps / maps.norm(dim=0) * torch.exp(1j * torch.stack(parts).sum(0)))[..., None]
