"""Whether one coil's k-space is that of a real image, up to one phase for each slice."""

import torch
from torch import Tensor

from mpflow.toolkit import outermost, rayleigh_noise
from mpflow_operators.kspace.coils.covariance import level_before_filter
from mpflow_operators.kspace.single_coil import mirrored

_EXCESS = 1.5  # the centre's asymmetry over the noise; chance stays well below this
_PEAK = 7.0  # the imaginary image's largest value over its noise, likewise
_ROUNDING = 1e-5  # of the centre's signal
_FEWEST_PAIRS = 64  # of samples at k and −k, below which the phase cannot be told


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
        if len(here) < _FEWEST_PAIRS or min(paired.any(0).sum(), paired.any(1).sum()) < 3:
            return None
        phase = torch.exp(0.5j * (here * there).sum().angle())
        origin = samples[samples.shape[0] // 2, samples.shape[1] // 2]
        phases[index] = -phase if (origin / phase).real < 0 else phase  # tissue is positive
        asymmetry = (here / phase - (there / phase).conj()) / 2**0.5
        strong = ~outermost(paired, 1 - min(128 / len(here), 0.5))[paired]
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
