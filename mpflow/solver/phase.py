"""Complex slices for priors and guidance, which know only real ones.

Phase is smooth in most of a head, and changes quickly in a few places: at fat, vessels and air.
So a coarse phase is taken everywhere, and finer changes only where they stand out.
"""

import attrs
import torch
from torch import Tensor

from mpflow.protocols import Denoiser, Estimate, GuidanceLoss

_COARSE, _FINE = 4.0, 1.3  # pixels; standard deviations of the two smoothings
_FINE_FLOOR, _REST_FLOOR = 0.2, 0.4  # of the sampler's level; less is taken for aliasing
_OVER_MEDIAN = 2.0  # and so is less than this times the slice's usual size, which is noise
_INERTIA = 0.2  # of the level: how firmly the coarse phase holds
_FIRST_LEVEL = 0.2  # about how much aliasing a linear estimate has
_TOO_NOISY = 0.3  # above this level, a sampler's state tells less of the phase than the data does


def _blurred(slices: Tensor, width: float) -> Tensor:
    rows, cols = (
        torch.exp(-2 * (torch.pi * width * torch.fft.fftfreq(size, device=slices.device)) ** 2)
        for size in slices.shape[-2:]
    )
    blurred = torch.fft.ifft2(torch.fft.fft2(slices) * (rows[:, None] * cols))
    return blurred if slices.is_complex() else blurred.real


def _where_it_stands_out(detail: Tensor, width: float, floor: float) -> Tensor:
    """`detail` where its local size passes both the floor and the slice's noise, else nearly 0."""
    power = _blurred((detail * detail.conj()).real.detach(), width).clamp(min=1e-12)
    usual = power[..., ::4, ::4].flatten(-2).median(-1).values[..., None, None]
    return detail / (1 + ((_OVER_MEDIAN**2 * usual).clamp(min=floor**2) / power) ** 3)


def smooth_phase(slices: Tensor, level: float = _FIRST_LEVEL) -> Tensor:
    """Of unit size. `level` is how large the slices' errors may be."""
    slices = slices.detach()
    coarse = torch.sgn(_blurred(slices, _COARSE) + 1e-20)
    fine = _blurred(slices * coarse.conj(), _FINE)
    explained = fine.real.clamp(min=0)
    change = _where_it_stands_out(fine - explained, _FINE**2, _FINE_FLOOR * level)
    # Where there is no signal, the least change would otherwise turn noise positive.
    return coarse * torch.sgn(explained + change + _INERTIA * level + 1e-6)


def without_phase(slices: Tensor) -> tuple[Tensor, Tensor | float]:
    """Real slices, and the phase that was taken off. Noise keeps its zero mean."""
    if not slices.is_complex():
        return slices, 1.0
    phase = smooth_phase(slices)
    return (slices * phase.conj()).real, phase


@attrs.frozen(eq=False)
class PhasedDenoiser:
    """Removes the phase, denoises, and restores it with what it was too smooth to hold."""

    denoise: Denoiser
    first_phase: Tensor

    def __call__(self, noisy: Tensor, level: float, previous: Estimate | None = None) -> Estimate:
        phase = self.first_phase if level > _TOO_NOISY else smooth_phase(noisy, level)
        turned = noisy * phase.conj()
        real = self.denoise(turned.real, level, None if previous is None else previous.features)
        rest = _where_it_stands_out(turned.imag, 1.0, _REST_FLOOR * level)
        return Estimate(torch.complex(real.image, rest) * phase, real.spread, real)


def phased_guidance(loss: GuidanceLoss) -> GuidanceLoss:
    return lambda slices: loss(without_phase(slices)[0])
