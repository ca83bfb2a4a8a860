"""Running networks on the head alone, a batch at a time."""

from collections.abc import Sequence

import attrs
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool2d, pad

from mpflow.numerics.windows import Box, Window
from mpflow.protocols import Context, Denoiser, Estimate, GuidanceLoss

RAYLEIGH_MEAN = 1.253  # the air of a magnitude image, in units of the noise
_CELL = 8  # pixels
# In units of the noise. Noise alone seldom passes these, in slices up to 5 times too thick.
_BRIGHT_PIXEL, _BRIGHT_CELL, _FAINT_AREA = 7, 2.5, 0.45
_NOISY = 0.02  # of bright tissue; with more noise, tissue could hide in it and nothing is skipped


def bright_cells(slices: Tensor, noise: float) -> Tensor:
    size = slices.abs()
    bright = avg_pool2d(size, _CELL, ceil_mode=True) > _BRIGHT_CELL * noise
    return bright | (max_pool2d(size, _CELL, ceil_mode=True) > _BRIGHT_PIXEL * noise)


def signal_cells(slices: Tensor, noise: float, air: float = 0.0) -> Tensor:
    """Which cells hold anything but noise around the level `air`, or lie beside one that does."""
    bright = bright_cells(slices, noise)
    # Tissue that is fainter than the noise still shows in its mean over 3 × 3 cells.
    parts = (slices.real, slices.imag) if slices.is_complex() else (slices,)
    cells = avg_pool2d(torch.stack(parts), _CELL, ceil_mode=True)
    areas = avg_pool2d(pad(cells, (1, 1, 1, 1)), 3, 1).square().sum(0)
    faint = areas > (air + _FAINT_AREA * noise) ** 2
    return (max_pool2d(bright.float(), 3, 1, 1) > 0) | faint | (noise > _NOISY)


def _extent(occupied: Tensor, unit: int, size: int) -> slice:
    places = occupied.nonzero()[:, 0]
    return slice(int(places[0]) * unit, min((int(places[-1]) + 1) * unit, size))


def find_tiles(cells: Tensor, shape: Sequence[int], pixels: int) -> list[Box]:
    """Boxes of about this many pixels at most, which hold all the cells that are set."""
    depth, tiles = max(pixels // (shape[1] * shape[2]), 2), []
    for start in range(0, len(cells), depth):
        part = cells[start : start + depth]
        if part.any():
            deep = _extent(part.any((1, 2)), 1, len(part))
            rows, cols = (_extent(part.any((0, 3 - a)), _CELL, shape[a]) for a in (1, 2))
            tiles.append((slice(start + deep.start, start + deep.stop), rows, cols))
    return tiles


def with_some_air(cells: Tensor) -> Tensor:
    """The cells or, if none is set, a few. They show what a prior makes of air."""
    if cells.any():
        return cells
    some = torch.zeros_like(cells)
    some[0, :4, :4] = True
    return some


def with_even_air(image: Tensor, tiles: Sequence[Window], bright: Tensor) -> Tensor:
    """What the prior made of the air within the tiles stands for the air that it skipped."""
    solved = torch.zeros_like(image, dtype=torch.bool)
    for tile in tiles:
        solved[tile.own] = True
    air = image.real[:, ::_CELL, ::_CELL][solved[:, ::_CELL, ::_CELL] & ~bright]
    return image.where(solved, air.median()) if len(air) else image


def context_of(context: Context, box: Box) -> Context:
    deep, rows, cols = box
    stacks = ("first_stack", "aux_stack", "seen_stack")
    cut = {name: getattr(context, name)[deep, :, rows, cols] for name in stacks}
    return attrs.evolve(context, coverage=context.coverage[box], **cut)


@attrs.frozen(eq=False)
class TiledDenoiser:
    """Outside its tiles there is only air, and the estimate is zero."""

    tiles: Sequence[Window]
    denoisers: Sequence[Denoiser]

    def __call__(self, noisy: Tensor, level: float, previous: Estimate | None = None) -> Estimate:
        image, parts = torch.zeros_like(noisy), []
        earlier = [None] * len(self.tiles) if previous is None else previous.features
        for tile, denoise, before in zip(self.tiles, self.denoisers, earlier, strict=True):
            parts.append(denoise(noisy[tile.reach], level, before))
            image[tile.own] = parts[-1].image[tile.own_within_reach]
        return Estimate(image, parts[0].spread, parts)


@attrs.frozen(eq=False)
class TiledGuidance:
    tiles: Sequence[Window]
    losses: Sequence[GuidanceLoss]

    def __call__(self, slices: Tensor) -> Tensor:
        total = slices.new_zeros(len(slices))
        for tile, loss in zip(self.tiles, self.losses, strict=True):
            total[tile.own[0]] += loss(slices[tile.reach])
        return total
