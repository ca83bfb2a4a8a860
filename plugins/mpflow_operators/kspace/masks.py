"""Cartesian sampling masks of shape (rows, cols), each with a fully sampled centre."""

from typing import Literal

import torch
from torch import Generator, Tensor

from mpflow.toolkit import MpflowError, middle

Pattern = Literal["random", "equispaced", "random-2d"]
_PLATEAU = 0.1  # 2-D sampling density levels off within this radius; chosen by trial


def sampling_mask(
    shape: tuple[int, int],
    pattern: Pattern,
    acceleration: float,
    centre: float,
    generator: Generator,
) -> Tensor:
    """A mask that keeps 1 / acceleration of the samples, to the nearest line or point.

    The two line patterns are fastMRI's (Zbontar et al. 2018), with the count made exact.
    """
    (rows, cols), device = shape, generator.device
    sizes = shape if pattern == "random-2d" else (cols,)
    mask = torch.zeros(sizes, dtype=torch.bool, device=device)
    mask[tuple(middle(size, max(round(size * centre), 1)) for size in sizes)] = True
    outer = (~mask).flatten().nonzero()[:, 0]
    wanted = max(round(mask.numel() / acceleration), 1) - int(mask.sum())
    if wanted < 0:
        raise MpflowError(
            f"a centre of {centre:.0%} is already more than {acceleration:g}× acceleration keeps; "
            "lower operator.centre or operator.acceleration"
        )
    if pattern == "equispaced":
        offset = torch.rand((), device=device, generator=generator).double()
        chosen = ((torch.arange(wanted, device=device) + offset) * len(outer) / wanted).long()
    else:
        density = torch.ones(len(outer), device=device)
        if pattern == "random-2d":  # denser where the signal is
            radius = torch.hypot(outer // cols / rows - 0.5, outer % cols / cols - 0.5)
            density = 1 / (radius + _PLATEAU) ** 2
        waits = torch.empty_like(density).exponential_(generator=generator) / density
        chosen = waits.argsort()[:wanted]
    mask.view(-1)[outer[chosen]] = True
    return mask.expand(rows, cols)
