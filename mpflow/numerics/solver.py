"""Solving a problem: each view, each slab, each draw."""

import os
from collections.abc import Iterator

import torch
from torch import Generator, Tensor

from mpflow.errors import MpflowError
from mpflow.numerics.device import batch_pixels
from mpflow.numerics.phase import PhasedDenoiser, phased_guidance, smooth_phase
from mpflow.numerics.planes import Plane, choose_planes
from mpflow.numerics.problem import Method, Problem
from mpflow.numerics.sampling import sample
from mpflow.numerics.slabs import Slab, slabs
from mpflow.numerics.tiles import (
    RAYLEIGH_MEAN,
    TiledDenoiser,
    TiledGuidance,
    bright_cells,
    context_of,
    find_tiles,
    signal_cells,
    with_even_air,
    with_some_air,
)
from mpflow.numerics.windows import Box, Window, windows
from mpflow.protocols import Context, Denoiser, Estimate, GuidanceLoss, Posterior, Progress, silent

# Torch compiles a kernel for each shape of each convolution, and by default keeps 1,024 of them.
# This many serve a few tiles, so that memory does not grow over scans of differing shapes.
_CACHED_KERNELS = 96


def _no_prior(noisy: Tensor, level: float, previous: Estimate | None = None) -> Estimate:
    raise MpflowError("this sampler needs a prior, as in --set prior=flow")


def _signal(slab: Slab, noise: float) -> Tensor:
    magnitude = not slab.measurement.is_complex() and bool(slab.measurement.min() >= 0)
    return signal_cells(slab.interpolated, noise, magnitude * RAYLEIGH_MEAN * noise)


def _tiles(slab: Slab, signal: Tensor) -> list[Window]:
    boxes = find_tiles(with_some_air(signal), slab.first.shape, batch_pixels(slab.first.device))
    return [tile for box in boxes for tile in windows(box)]


def posterior_of(
    slab: Slab, context: Context, method: Method, tiles: list[Window] | None = None
) -> Posterior:
    """The method's prior and guidance, bound to a slab."""
    tiles = tiles or _tiles(slab, _signal(slab, context.noise))
    contexts = [context_of(context, tile.reach) for tile in tiles]
    denoise: Denoiser = _no_prior
    guidance: GuidanceLoss | None = None
    if method.prior is not None and method.uses_prior:
        denoise = TiledDenoiser(tiles, [method.prior.bind(c) for c in contexts])
    if method.guidance is not None and context.coverage.any():
        guidance = TiledGuidance(tiles, [method.guidance.bind(c) for c in contexts])
    if slab.first.is_complex():
        denoise = PhasedDenoiser(denoise, smooth_phase(slab.first))
        guidance = guidance and phased_guidance(guidance)
    view = slab.operator
    known = slab.measurement, slab.interpolated, slab.first, context
    return Posterior(view, *known, denoise, guidance, view.prox, view.energy)


def _moments(draws: Iterator[Tensor]) -> tuple[Tensor, Tensor | float]:
    """The mean and the variance, in one pass (Welford 1962)."""
    mean, count = next(draws), 1
    squares: Tensor | float = 0.0
    for count, draw in enumerate(draws, 2):
        change = draw - mean
        mean = mean + change / count
        squares = squares + change.abs() ** 2 * (1 - 1 / count)
    return mean, squares / max(count - 1, 1)


def _solve_slab(
    slab: Slab, context: Context, method: Method, generator: Generator
) -> tuple[Tensor, Tensor | float]:
    own = slab.window.own_within_reach
    if not slab.interpolated.any():
        return slab.interpolated[own], 0.0
    tiles = _tiles(slab, _signal(slab, context.noise))
    bright = bright_cells(slab.interpolated, context.noise)
    posterior = posterior_of(slab, context, method, tiles)
    runs = (
        sample(method.sampler, posterior, generator, method.seeder) for _ in range(method.samples)
    )
    images = (with_even_air(r.image, tiles, bright) if method.uses_prior else r.image for r in runs)
    return _moments(image[own] for image in images)


def _solve_view(
    problem: Problem, method: Method, plane: Plane, generator: Generator
) -> Iterator[tuple[Box, Tensor, Tensor | float]]:
    whole = getattr(method.sampler, "whole_volume", False)
    pixels = 2**62 if whole else batch_pixels(generator.device)
    for slab, context in slabs(problem, plane, pixels, rich=method.uses_prior):
        yield slab.window.own, *_solve_slab(slab, context, method, generator)


@torch.no_grad()
def solve(
    problem: Problem, method: Method, generator: Generator, progress: Progress = silent
) -> tuple[Tensor, Tensor | None]:
    """The mean volume and, with more than one sample, the standard deviation of a draw.

    A sampler that needs gradients turns them on itself.
    """
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, str(_CACHED_KERNELS))  # read at the first convolution
    planes = choose_planes(problem.operator, problem.shape)[: method.views]
    total, done = sum(problem.shape[plane.order[0]] for plane in planes), 0.0
    mean, variance = None, None
    if method.samples > 1:
        variance = torch.zeros(problem.shape, device=generator.device)
    for plane in planes:
        for box, image, spread in _solve_view(problem, method, plane, generator):
            if mean is None:  # real or complex, and with each slice in one piece
                mean = image.new_zeros([problem.shape[a] for a in plane.order])
                mean = mean.movedim((0, 1, 2), plane.order)
            plane.add(mean, box, image / len(planes))
            if variance is not None and isinstance(spread, Tensor):
                plane.add(variance, box, spread / len(planes))
            done += image.numel() * problem.shape[plane.order[0]] / mean.numel()
            progress("reconstructing", round(done), total)
    assert mean is not None
    return mean, None if variance is None else variance.sqrt_()
