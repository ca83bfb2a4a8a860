"""Whether one coil's k-space is that of a real image, up to one phase for each slice."""

import torch
from torch import Tensor

from mpflow.toolkit import outermost, rayleigh_noise
from mpflow_operators.kspace.coils.covariance import level_before_filter
from mpflow_operators.kspace.single_coil import mirrored

# These were chosen by trial. The first two lie well above what noise alone reaches.
_EXCESS, _PEAK = 1.5, 7.0  # over the noise: the centre's asymmetry, and the imaginary image's peak
_CENTRE = 128  # samples that count as the centre
_ROUNDING = 1e-5  # an asymmetry below this share of the centre's signal is rounding error
_FEWEST_PAIRS, _FEWEST_LINES = 64, 3  # sampled at both k and −k; fewer cannot show the phase


def _rms(samples: Tensor) -> float:
    return float(samples.abs().square().mean().div(2).sqrt())


def real_image_phase(k: Tensor, mask: Tensor) -> tuple[Tensor, float] | None:
    """Each slice's phase and the noise level, or None unless the image is seen to be real.

    `k` and `mask` are (slices, rows, cols). For a real image, y(k) − y(−k)* is white noise, so it
    is no larger where the signal is strong than where it is weak.
    """
    phases, weak, errors, signal = k.new_ones(len(k)), [], [], 0.0
    for index, (samples, sampled) in enumerate(zip(k, mask, strict=True)):
        paired = sampled & mirrored(sampled)
        here, there = (side[paired].to(torch.complex128) for side in (samples, mirrored(samples)))
        if not here.any():
            continue
        # Pairs on one line through the centre cannot see a phase that varies across that line.
        if len(here) < _FEWEST_PAIRS or any(paired.any(a).sum() < _FEWEST_LINES for a in (0, 1)):
            return None
        phase = torch.exp(0.5j * (here * there).sum().angle())
        origin = samples[samples.shape[0] // 2, samples.shape[1] // 2]
        phases[index] = -phase if (origin / phase).real < 0 else phase  # tissue is positive
        asymmetry = (here / phase - (there / phase).conj()) / 2**0.5
        strong = ~outermost(paired, 1 - min(_CENTRE / len(here), 0.5))[paired]
        weak.append(asymmetry[outermost(paired, 0.5)[paired]])
        # A small patch of phase hides in k-space, but stands out in the imaginary image.
        spectrum = k.new_zeros(paired.shape).masked_scatter(paired, asymmetry.to(k.dtype))
        imaginary = torch.fft.ifft2(spectrum, norm="forward")
        peak = float(imaginary.abs().max()) / (2 * len(here)) ** 0.5
        errors.append(max(_rms(asymmetry[strong]) / _EXCESS, peak / _PEAK))
        signal = max(signal, _rms(here[strong]))
    if not weak:
        return None
    noise = level_before_filter(k, mask) or rayleigh_noise(torch.cat(weak))
    return (phases, noise) if max(errors) <= max(noise, _ROUNDING * signal) else None
