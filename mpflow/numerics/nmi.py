"""Normalised mutual information, 2·I / (H₁ + H₂), from joint histograms.

Pixels are first turned into memberships, `(..., pixels, bins)`. A matrix product of two
memberships is their joint histogram.
"""

import torch
from einops import rearrange
from torch import Tensor

TOP = 1.25  # bins span 0 to this, with bright tissue at 1; values beyond join the end bins
_FLAT = 1e-4  # nats: less entropy than this is rounding error


def hard_bins(values: Tensor, bins: int) -> Tensor:
    index = (values * (bins / TOP)).floor().clamp(0, bins - 1)
    return (index[..., None] == torch.arange(bins, device=values.device)).to(values.dtype)


def soft_bins(values: Tensor, bins: int, softness: float) -> Tensor:
    """Differentiable: each pixel is shared out by a Gaussian, `softness` bins wide."""
    centres = torch.arange(bins, device=values.device) + 0.5
    # −(v − c)² / 2, less the term in v², which softmax ignores
    logits = values[..., None] * (bins / TOP * centres) - centres**2 / 2
    return (logits / softness**2).softmax(-1)


def _entropy(chances: Tensor, axes: int | tuple[int, int]) -> Tensor:
    return -(chances * chances.clamp(min=1e-12).log()).sum(axes)


def _normalised(joint: Tensor, marginal: Tensor) -> Tensor:
    """From H₁₂ and H₁ + H₂."""
    return (2 * (marginal - joint) / marginal.clamp(min=_FLAT)).clamp(0, 1) * (marginal > _FLAT)


def nmi(first: Tensor, second: Tensor) -> Tensor:
    """Of two memberships: from 0 to 1, and 0 where either image is flat or has no pixels."""
    counts = first.mT @ second
    joint = counts / counts.sum((-2, -1), keepdim=True).clamp(min=1e-6)
    marginal = _entropy(joint.sum(-1), -1) + _entropy(joint.sum(-2), -1)
    return _normalised(_entropy(joint, (-2, -1)), marginal)


def pairwise_nmi(members: Tensor) -> Tensor:
    """Of every two images in `(images, pixels, bins)`, from one matrix product."""
    images, pixels, bins = members.shape
    columns = rearrange(members, "image pixel bin -> (bin image) pixel")
    joint = (columns @ columns.T).view(bins, images, bins, images) / pixels
    own = _entropy(members.mean(1), -1)
    return _normalised(_entropy(joint, (0, 2)), own[:, None] + own)
