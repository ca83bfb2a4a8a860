"""The noise of raw k-space, from the samples that hold the least signal."""

import math

import torch
from torch import Tensor


def outermost(mask: Tensor, share: float) -> Tensor:
    """This share of a (rows, cols) mask's samples, the farthest from the centre."""
    rows, cols = ((torch.arange(n, device=mask.device) - n // 2) / n for n in mask.shape)
    radius = rows[:, None] ** 2 + cols**2
    radii = radius[mask]
    return mask & (radius >= radii.kthvalue(max(round(len(radii) * (1 - share)), 1)).values)


def robust_level(samples: Tensor) -> float:
    """The standard deviation of each real component, from the median of a Rayleigh variable."""
    return float(samples.abs().median()) / math.sqrt(2 * math.log(2))
