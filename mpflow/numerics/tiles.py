"""Running networks on the head alone, a batch at a time."""

from collections.abc import Sequence

import attrs
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from mpflow.protocols import Context, Denoiser, Estimate, GuidanceLoss

Tile = tuple[slice, slice, slice]  # of (slices, rows, cols)
_CELL = 8  # pixels
_FAINT = 0.02  # of bright tissue


def _extent(occupied: Tensor, margin: int, unit: int) -> slice:
    places = occupied.nonzero()[:, 0]
    return slice(max(int(places[0]) - margin, 0) * unit, (int(places[-1]) + 1 + margin) * unit)


def find_tiles(interpolated: Tensor, noise: float, pixels: int) -> list[Tile]:
    """Boxes of at most about this many pixels that hold all the signal above the noise."""
    cells = avg_pool2d(interpolated.abs(), _CELL, ceil_mode=True) > _FAINT + 2 * noise
    depth, tiles = max(pixels // interpolated[0].numel(), 2), []
    for start in range(0, len(cells), depth):
        part = cells[start : start + depth]
        if part.any():
            deep = _extent(part.any((1, 2)), 0, 1)
            rows, cols = (_extent(part.any(others), 1, _CELL) for others in ((0, 2), (0, 1)))
            tiles.append((slice(start + deep.start, start + deep.stop), rows, cols))
    return tiles


def context_of(context: Context, tile: Tile) -> Context:
    deep, rows, cols = tile
    stacks = ("first_stack", "aux_stack", "seen_stack")
    cut = {name: getattr(context, name)[deep, :, rows, cols] for name in stacks}
    return attrs.evolve(context, coverage=context.coverage[tile], **cut)


@attrs.frozen(eq=False)
class TiledDenoiser:
    """Outside its tiles the estimate is zero; the data step still restores what was measured."""

    tiles: Sequence[Tile]
    denoisers: Sequence[Denoiser]

    def __call__(self, noisy: Tensor, level: float, previous: Estimate | None = None) -> Estimate:
        image, parts = torch.zeros_like(noisy), []
        earlier = [None] * len(self.tiles) if previous is None else previous.features
        for tile, denoise, before in zip(self.tiles, self.denoisers, earlier, strict=True):
            parts.append(denoise(noisy[tile], level, before))
            image[tile] = parts[-1].image
        return Estimate(image, parts[0].spread, parts)


@attrs.frozen(eq=False)
class TiledGuidance:
    tiles: Sequence[Tile]
    losses: Sequence[GuidanceLoss]

    def __call__(self, slices: Tensor) -> Tensor:
        total = slices.new_zeros(len(slices))
        for tile, loss in zip(self.tiles, self.losses, strict=True):
            total[tile[0]] = loss(slices[tile])
        return total
