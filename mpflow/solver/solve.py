"""Solving a problem: each view, each slab, each draw."""

import os
from collections.abc import Iterator

import attrs
import torch
from torch import Tensor

from mpflow.numerics.device import batch_pixels
from mpflow.numerics.random import SliceGenerator, seed_of
from mpflow.protocols import Posterior, Progress, silent
from mpflow.solver.phase import PhasedDenoiser, phased_guidance, smooth_phase
from mpflow.solver.planes import choose_planes
from mpflow.solver.problem import Method, Problem
from mpflow.solver.sampling import sample
from mpflow.solver.slabs import slabs
from mpflow.solver.tiles import Tiling
from mpflow.solver.windows import Window

# Torch compiles a kernel for each shape of each convolution, and by default keeps 1,024 of them.
# This many serve a few tiles, so that memory does not grow over scans of differing shapes.
_CACHED_KERNELS = 96


def bind(slab: Posterior, method: Method, tiling: Tiling, once: bool = False) -> Posterior:
    """The slab with the method's prior and guidance. With `once`, no state is resumed twice."""
    denoise, guidance = slab.denoise, None
    if method.prior is not None and method.sampler.uses_prior:
        denoise = tiling.denoiser(method.prior, slab.context, once and method.sampler.unrolled)
    if method.guidance is not None and slab.context.coverage.any():
        guidance = tiling.guidance(method.guidance, slab.context)
    if slab.first.is_complex():
        denoise = PhasedDenoiser(denoise, smooth_phase(slab.first))
        guidance = guidance and phased_guidance(guidance)
    return attrs.evolve(slab, denoise=denoise, guidance=guidance)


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
    slab: Posterior, window: Window, method: Method, view: int
) -> tuple[Tensor, Tensor | float]:
    own, (span, rows, cols), device = window.own_within_reach, window.own, slab.first.device
    if not slab.interpolated.any():
        return slab.interpolated[own], 0.0
    tiling = Tiling.of(slab, batch_pixels(device))
    posterior = bind(slab, method, tiling, once=method.seeder is None)
    place = method.seed, view, rows.start, cols.start
    seeds = [seed_of(*place, index) for index in range(span.start, span.stop)]
    generator = SliceGenerator.of(seeds, device)

    def draw() -> Tensor:
        image = sample(method.sampler, posterior, generator, method.seeder).image
        return (tiling.with_even_air(image) if method.sampler.uses_prior else image)[own]

    return _moments(draw() for _ in range(method.samples))


@torch.no_grad()
def solve(
    problem: Problem, method: Method, progress: Progress = silent
) -> tuple[Tensor, Tensor | None]:
    """The mean volume and, with more than one sample, the standard deviation of a draw."""
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, str(_CACHED_KERNELS))  # read at the first convolution
    planes = choose_planes(problem.operator, problem.shape)[: method.views]
    total, done = sum(problem.shape[plane.order[0]] for plane in planes), 0.0
    device, mean = problem.measurement.device, None
    variance = torch.zeros(problem.shape, device=device) if method.samples > 1 else None
    pixels = 2**62 if method.sampler.whole_volume else batch_pixels(device)
    for view, plane in enumerate(planes):
        guided = attrs.evolve(problem, guides=problem.guides[view % max(len(problem.guides), 1) :])
        for window, slab in slabs(guided, plane, pixels, method.sampler.uses_prior):
            image, spread = _solve_slab(slab, window, method, view)
            if mean is None:  # real or complex, and with each slice in one piece
                mean = image.new_zeros([problem.shape[a] for a in plane.order])
                mean = mean.movedim((0, 1, 2), plane.order)
            plane.add(mean, window.own, image / len(planes))
            if variance is not None and isinstance(spread, Tensor):
                plane.add(variance, window.own, spread / len(planes))
            done += image.numel() * problem.shape[plane.order[0]] / mean.numel()
            progress("reconstructing", round(done), total)
    assert mean is not None
    return mean, None if variance is None else variance.sqrt_()
