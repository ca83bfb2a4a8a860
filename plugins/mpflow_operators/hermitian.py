"""Whether one coil's k-space is that of a real image, up to one phase for each slice."""

import torch
from torch import Tensor

from mpflow_operators.coil_noise import outermost, robust_level

_EXCESS = 1.5  # the centre's asymmetry over the noise; chance stays well below this
_ROUNDING = 1e-3  # of the centre's signal; less asymmetry than this does no harm
_FEWEST_PAIRS = 16


def mirrored(k: Tensor) -> Tensor:
    """The value at −k, over the last two axes of centred k-space."""
    return k.flip(-2, -1).roll([1 - size % 2 for size in k.shape[-2:]], (-2, -1))


def real_image_phase(k: Tensor, mask: Tensor) -> tuple[Tensor, float] | None:
    """Each slice's phase and the noise level, or None if the image is not real.

    `k` and `mask` are (slices, rows, cols). For a real image, y(k) − y(−k)* is white noise, so it
    is no larger where the signal is strong than where it is weak.
    """
    phases, outer, centres = [], [], []
    for samples, sampled in zip(k, mask, strict=True):
        paired = sampled & mirrored(sampled)
        here, there = samples[paired], mirrored(samples)[paired]
        if len(here) < _FEWEST_PAIRS:
            return None
        phase = torch.exp(0.5j * (here * there).sum().angle())
        strongest = (here * there).abs().topk(min(len(here) // 4, 128)).indices
        origin = samples[samples.shape[0] // 2, samples.shape[1] // 2]
        phases.append(-phase if (origin / phase).real < 0 else phase)  # tissue is positive
        if here.any():
            asymmetry = (here / phase - (there / phase).conj()) / 2**0.5
            outer.append(asymmetry[outermost(paired, 0.5)[paired]])
            rms = (
                part[strongest].norm() / (2 * len(strongest)) ** 0.5 for part in (asymmetry, here)
            )
            centres.append(tuple(rms))
    noise = robust_level(torch.cat(outer)) if outer else 0.0
    floor = _ROUNDING * max((signal for _, signal in centres), default=0) / 100
    if any(error > max(_EXCESS * noise, floor) for error, _ in centres):
        return None
    return torch.stack(phases), noise
