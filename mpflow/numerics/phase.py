"""Complex slices for priors and guidance, which know only real ones."""

import attrs
import torch
from torch import Tensor

from mpflow.protocols import Denoiser, Estimate, GuidanceLoss

_SMOOTHING = 2.0  # pixels; finer changes of phase are taken for noise and aliasing
_TOO_NOISY = 0.3  # above this level, a sampler's state tells less of the phase than the data does


def smooth_phase(slices: Tensor) -> Tensor:
    """Of unit size."""
    rows, cols = (torch.fft.fftfreq(size, device=slices.device) for size in slices.shape[-2:])
    window = torch.exp(-2 * (torch.pi * _SMOOTHING) ** 2 * (rows[:, None] ** 2 + cols**2))
    return torch.sgn(torch.fft.ifft2(torch.fft.fft2(slices.detach()) * window) + 1e-20)


def without_phase(slices: Tensor) -> tuple[Tensor, Tensor | float]:
    """Real slices, and the phase that gives the complex ones back. Noise keeps its zero mean."""
    if not slices.is_complex():
        return slices, 1.0
    phase = smooth_phase(slices)
    return (slices * phase.conj()).real, phase


@attrs.frozen(eq=False)
class PhasedDenoiser:
    """Removes the phase, denoises, and restores it."""

    denoise: Denoiser
    first_phase: Tensor

    def __call__(self, noisy: Tensor, level: float, previous: Estimate | None = None) -> Estimate:
        phase = self.first_phase if level > _TOO_NOISY else smooth_phase(noisy)
        earlier = None if previous is None else previous.features
        real = self.denoise((noisy * phase.conj()).real, level, earlier)
        return Estimate(real.image * phase, real.spread, real)


def phased_guidance(loss: GuidanceLoss) -> GuidanceLoss:
    return lambda slices: loss(without_phase(slices)[0])
