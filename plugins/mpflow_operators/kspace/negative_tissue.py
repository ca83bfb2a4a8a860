"""Whether a real image has tissue of both signs, as after an inversion pulse."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from mpflow_operators.kspace.coils.multi_coil import MultiCoil
from mpflow_operators.kspace.single_coil import SingleCoil, slices_first

_SURE = 6  # standard deviations of the blurred image's noise
_MAPS_ERROR = 0.02  # of bright tissue: what inexact coil maps may leave below zero
_ALIASING = 0.45  # of bright tissue; ghosts reached 0.38 in training scans, with a 2% centre
_SLICES = 8  # looked at together


def _triangle(sampled: Tensor) -> Tensor:
    """A window over the unbroken run of samples around the centre of one axis.

    It is Fejér's, whose kernel is never negative, so it cannot ring below zero.
    """
    centre = len(sampled) // 2
    sides = sampled[centre:], sampled[: centre + 1].flip(0)
    reach = min(int(side.cumprod(0).sum()) for side in sides)
    distance = (torch.arange(len(sampled), device=sampled.device) - centre).abs()
    return (1 - distance / max(min(reach, len(sampled) // 4), 1)).clamp(min=0)


def _depth(operator: SingleCoil | MultiCoil, y: Tensor, noise: float, scale: float) -> float:
    sampled = operator.sampled.all(2)
    rows, cols = sampled.shape
    window = _triangle(sampled[:, cols // 2])[:, None] * _triangle(sampled[rows // 2])
    spread = noise * float(window.square().mean().sqrt())
    ringless = operator.interpolate(y * window[..., None])
    plain = avg_pool2d(slices_first(operator.interpolate(y)), 3, 1, 1)
    # The first test is a proof, but blurs small structures away. The second sees those.
    proven = sampled[window > 0].all() and ringless.min() < -_SURE * spread - _MAPS_ERROR * scale
    deep = plain.min() < -_SURE * noise / 3 - _ALIASING * scale
    return max(-float(plain.min()), 0) if proven or deep else 0


def negative_depth(
    operator: SingleCoil | MultiCoil, y: Tensor, noise: float, scale: float
) -> float:
    """How far below zero the tissue reaches, or 0 where only noise and aliasing do."""
    if not operator.real:  # a complex image keeps its sign in its phase
        return 0
    spans = (slice(start, start + _SLICES) for start in range(0, y.shape[-1], _SLICES))
    return max(_depth(operator.select(2, span), y[..., span], noise, scale) for span in spans)
