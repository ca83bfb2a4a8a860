"""Keeping a guidance loss to where there is an aux. Masks are (slices, rows, cols), 0 or 1."""

from torch import Tensor
from torch.nn.functional import max_pool2d


def eroded(mask: Tensor, radius: int) -> Tensor:
    """Where a filter of this radius sees only the mask. The slice's own border does not count."""
    gaps = max_pool2d(1 - mask[:, None], (2 * radius + 1, 1), 1, (radius, 0))
    return 1 - max_pool2d(gaps, (1, 2 * radius + 1), 1, (0, radius))[:, 0]


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Of each slice; 0 where its mask is empty."""
    return (values * mask).flatten(1).sum(1) / mask.flatten(1).sum(1).clamp(min=1)
