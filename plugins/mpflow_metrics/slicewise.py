"""Running a network's metric over the slices of a volume."""

from collections.abc import Callable

import torch
from einops import rearrange
from torch import Tensor

from mpflow.protocols import Comparison
from mpflow.toolkit import MpflowError, batch_pixels

# Result, truth and region, each (slices, 1, rows, cols), to a score and a map for each slice.
SliceScorer = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]

_COST = 4  # These networks need about this many times a sampler's memory for a pixel.
_NEGATIVE = -0.1  # of the range: further below zero than noise or ringing goes


@torch.no_grad()
def over_slices(
    comparison: Comparison, scorer: SliceScorer, device: torch.device, least_pixels: int = 0
) -> tuple[float, Tensor]:
    """The mean score of the slices, each weighted by its share of the region, and their maps.

    The scorer sees intensities in [0, 1]. Outside the region the result is replaced by the truth,
    as a network would otherwise see errors there from far inside it.
    """
    result, truth, region = (
        rearrange(x, "rows cols slices -> slices 1 rows cols")
        for x in (comparison.result, comparison.truth, comparison.region)
    )
    if (truth < _NEGATIVE * comparison.peak).float().mean() > 0.01:
        raise MpflowError("it takes magnitude images, and much of the truth is below zero")
    areas = region.sum((1, 2, 3))
    size = batch_pixels(device) // (_COST * max(truth[0].numel(), least_pixels))
    total, maps = 0.0, torch.zeros(truth.shape)
    for batch in areas.nonzero()[:, 0].split(max(size, 1)):
        inside = region[batch].to(device)
        found, true = ((x[batch].to(device) / comparison.peak).clamp(0, 1) for x in (result, truth))
        scores, local = scorer(found.where(inside, true), true, inside)
        total += float(scores.cpu().double() @ areas[batch].cpu().double())
        maps[batch.cpu()] = (local * inside).cpu()
    return total / int(areas.sum()), rearrange(maps, "slices 1 rows cols -> rows cols slices")
