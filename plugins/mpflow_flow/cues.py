"""How a scan follows its guide, place by place.

This is the slope of a guided filter (He et al. 2013), fitted to gradients. A network of sums and
ReLUs would need many layers to form such ratios of products for itself.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from mpflow.protocols import Context

_CELLS = (2, 6)  # pixels; each fit spans 3 × 3 cells
_FLAT = 0.008  # a slope of the guide, in bright tissue per pixel, below which it tells nothing


def slopes(planes: Tensor) -> tuple[Tensor, Tensor]:
    """Central differences down the rows and across the columns."""
    wide = pad(planes, (1, 1, 1, 1), "replicate") / 2
    return wide[:, 2:, 1:-1] - wide[:, :-2, 1:-1], wide[:, 1:-1, 2:] - wide[:, 1:-1, :-2]


def fine_detail(planes: Tensor) -> Tensor:
    wide = pad(planes, (2, 2, 2, 2), "replicate")
    return planes - avg_pool2d(avg_pool2d(wide, 3, 1), 3, 1)


def guide_cues(context: Context, details: list[Tensor]) -> Tensor:
    """At each scale, each detail of the guide as the scan would show it, and how sure that is."""
    own, seen = (
        torch.stack(slopes(s[:, 1:-1].mean(1)), 1)
        for s in (context.first_stack, context.seen_stack)
    )
    products = torch.stack([(own * seen).sum(1), seen.square().sum(1), own.square().sum(1)], 1)
    cues = []
    for cell in _CELLS:
        means = avg_pool2d(avg_pool2d(products, cell, ceil_mode=True), 3, 1, 1)
        shared, guide, scan = means[:, 0], means[:, 1] + _FLAT**2, means[:, 2] + _FLAT**2
        fit = torch.stack([(shared / guide).clamp(-4, 4), shared / (guide * scan).sqrt()], 1)
        fit = interpolate(fit, scale_factor=cell, mode="bilinear")
        slope, correlation = fit[..., : own.shape[2], : own.shape[3]].unbind(1)
        cues += [*(8 * slope * detail for detail in details), correlation]
    return torch.stack(cues, 1) * context.coverage[:, None]
