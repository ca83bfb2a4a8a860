"""Running networks on the head alone, a tile at a time."""

from collections.abc import Sequence
from functools import partial
from inspect import signature
from typing import Any

import attrs
import torch
from torch import Tensor

from mpflow.errors import MpflowError
from mpflow.protocols import (
    AuxGuidance,
    Context,
    Denoiser,
    Estimate,
    GuidanceLoss,
    Posterior,
    Prior,
    complete,
)
from mpflow.scans.noise import RAYLEIGH_MEAN
from mpflow.solver.air import CELL, boxes_around, bright_cells, signal_cells
from mpflow.solver.seams import bind_without_seam
from mpflow.solver.windows import Box, Window, windows


def context_of(context: Context, box: Box) -> Context:
    deep, rows, cols = box
    stacks = context.first_stack, context.aux_stack, context.seen_stack
    cut = [*(stack[deep, :, rows, cols] for stack in stacks), context.coverage[box]]
    return Context(context.contrast, context.aux_contrast, *cut, context.noise, context.gain)  # type: ignore[call-arg,arg-type]


def _bound(part: Prior | AuxGuidance, kind: str, inputs: int, context: Context) -> Any:
    """Priors and guidance both have `bind`, so only what it gives tells them apart."""
    bound = part.bind(context)
    try:
        signature(bound).bind(*range(inputs))
    except TypeError as error:
        raise MpflowError(f"{type(part).__name__} cannot serve as a {kind}: {error}") from error
    return bound


@attrs.frozen(eq=False)
class Tiling:
    """The parts of a slab that hold signal. Outside them there is only air."""

    tiles: Sequence[Window]
    dark: Tensor  # for each cell
    air: float  # its level in the scan: 0, or the noise floor of a magnitude

    @classmethod
    def of(cls, slab: Posterior, pixels: int) -> "Tiling":
        magnitude = not slab.measurement.is_complex() and bool(slab.measurement.min() >= 0)
        air = magnitude * RAYLEIGH_MEAN * slab.noise
        signal = signal_cells(slab.interpolated, slab.noise, air)
        signal[0, :4, :4] |= ~signal.any()  # some air is solved, to see what the prior makes of it
        tiles = [t for box in boxes_around(signal, slab.first.shape, pixels) for t in windows(box)]
        return cls(tiles, ~bright_cells(slab.interpolated, slab.noise), air)

    def denoiser(self, prior: Prior, context: Context, forgets: bool = False) -> Denoiser:
        """If it `forgets`, it frees each tile's previous estimate once that has been used."""
        bind = partial(_bound, prior, "prior", 3)
        if complete(Prior, prior).conditioned:
            bind = partial(bind_without_seam, bind)
        denoisers = [bind(context_of(context, tile.reach)) for tile in self.tiles]

        def denoise(noisy: Tensor, level: float, previous: Estimate | None = None) -> Estimate:
            image, parts = torch.zeros_like(noisy), []
            earlier = [None] * len(self.tiles) if previous is None else previous.features
            earlier = earlier if forgets else list(earlier)
            for tile, denoiser in zip(self.tiles, denoisers, strict=True):
                parts.append(denoiser(noisy[tile.reach], level, earlier.pop(0)))
                image[tile.own] = parts[-1].image[tile.own_within_reach]
            return Estimate(image, parts[0].spread, parts)

        return denoise

    def guidance(self, guidance: AuxGuidance, context: Context) -> GuidanceLoss:
        losses = [_bound(guidance, "guidance", 1, context_of(context, t.reach)) for t in self.tiles]

        def total_loss(slices: Tensor) -> Tensor:
            total = slices.new_zeros(len(slices))
            for tile, loss in zip(self.tiles, losses, strict=True):
                total[tile.own[0]] += loss(slices[tile.reach])
            return total

        return total_loss

    def with_even_air(self, image: Tensor) -> Tensor:
        """Some priors remove a noise floor and some keep it. Skipped air follows solved air."""
        solved = torch.zeros_like(image, dtype=torch.bool)
        for tile in self.tiles:
            solved[tile.own] = True
        air = image.real[:, ::CELL, ::CELL][solved[:, ::CELL, ::CELL] & self.dark]
        return image.where(solved, air.median().clamp(0, self.air)) if len(air) else image
