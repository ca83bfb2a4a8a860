"""Telling air from tissue, so that networks need not run on air."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool2d, pad

from mpflow.solver.windows import Box

CELL = 8  # pixels a side
# In units of the noise. Noise alone seldom passes these, in slices up to 5 times too thick.
_BRIGHT_PIXEL, _BRIGHT_CELL, _FAINT_AREA = 7, 2.5, 0.45
_NOISY = 0.02  # of bright tissue; with more noise, tissue could hide in it and nothing is skipped


def bright_cells(slices: Tensor, noise: float) -> Tensor:
    size = slices.abs()
    bright = avg_pool2d(size, CELL, ceil_mode=True) > _BRIGHT_CELL * noise
    return bright | (max_pool2d(size, CELL, ceil_mode=True) > _BRIGHT_PIXEL * noise)


def signal_cells(slices: Tensor, noise: float, air: float = 0.0) -> Tensor:
    """Which cells hold anything but noise around the level `air`, or lie beside one that does."""
    # Tissue that is fainter than the noise still shows in its mean over 3 × 3 cells.
    parts = (slices.real, slices.imag) if slices.is_complex() else (slices,)
    cells = avg_pool2d(torch.stack(parts), CELL, ceil_mode=True)
    areas = avg_pool2d(pad(cells, (1, 1, 1, 1)), 3, 1).square().sum(0)
    beside_bright = max_pool2d(bright_cells(slices, noise).float(), 3, 1, 1) > 0
    return beside_bright | (areas > (air + _FAINT_AREA * noise) ** 2) | (noise > _NOISY)


def _extent(occupied: Tensor, unit: int, size: int) -> slice:
    places = occupied.nonzero()[:, 0]
    return slice(int(places[0]) * unit, min((int(places[-1]) + 1) * unit, size))


def boxes_around(cells: Tensor, shape: Sequence[int], pixels: int) -> list[Box]:
    """Boxes of about this many pixels at most, which hold all the cells that are set."""
    depth, boxes = max(pixels // (shape[1] * shape[2]), 2), []
    for start in range(0, len(cells), depth):
        part = cells[start : start + depth]
        if part.any():
            deep = _extent(part.any((1, 2)), 1, len(part))
            rows, cols = (_extent(part.any((0, 3 - a)), CELL, shape[a]) for a in (1, 2))
            boxes.append((slice(start + deep.start, start + deep.stop), rows, cols))
    return boxes
