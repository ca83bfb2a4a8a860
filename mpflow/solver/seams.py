"""Where a guide ends, a prior would take its edge for anatomy and draw a line across the head.

So it is shown the guide continued past that edge, and its answer fades into its unguided one.
"""

from collections.abc import Callable

import attrs
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool2d

from mpflow.protocols import Context, Denoiser, Estimate
from mpflow.scans.intensity import TISSUE

_FADE = 6  # pixels, about a slice's thickness
_SLIVER = 2  # pixels; a gap up to twice as wide, as a small motion leaves at the border, is bridged


def _nearest_known(known: Tensor, axis: int) -> Tensor:
    """The index along an axis of the nearest known pixel, or 0 on a line that has none."""
    size = known.shape[axis]
    index = torch.arange(size, device=known.device).view(-1, *[1] * (-1 - axis))
    before = index.where(known, -2 * size).cummax(axis).values
    after = index.where(known, 3 * size).flip(axis).cummin(axis).values.flip(axis)
    return before.where(index - before <= after - index, after).clamp(0, size - 1)


def continued(planes: Tensor, covered: Tensor) -> Tensor:
    """Slices, or stacks of them, with each uncovered pixel set to a covered one near it."""
    known = (covered if planes.ndim == 3 else covered[:, None]) > 0
    for axis in (-1, -2):
        if not (known == known.any((-2, -1), keepdim=True)).all():
            planes = planes.gather(axis, _nearest_known(known, axis).expand_as(planes))
            known = known.any(axis, keepdim=True).expand_as(known)
    return planes


def _guide_weight(coverage: Tensor) -> Tensor:
    """From 0 at the guide's edge to 1 well inside it."""
    size = 2 * _SLIVER + 1
    gaps = (avg_pool2d(1 - coverage, size, 1, _SLIVER) == 1).float()
    weight = 1 - max_pool2d(gaps, size, 1, _SLIVER)
    for window in ((2 * _FADE + 1, 1), (1, 2 * _FADE + 1)):
        weight = avg_pool2d(weight, window, 1, [n // 2 for n in window], count_include_pad=False)
    return (2 * weight - 1).clamp(min=0)


def bind_without_seam(bind: Callable[[Context], Denoiser], context: Context) -> Denoiser:
    reached = context.coverage.amax((1, 2), keepdim=True)
    if (context.coverage == reached).all():
        return bind(context)
    aux, seen = (continued(s, context.coverage) for s in (context.aux_stack, context.seen_stack))
    whole = reached.expand_as(context.coverage)
    guided = bind(attrs.evolve(context, aux_stack=aux, seen_stack=seen, coverage=whole))
    weight = _guide_weight(context.coverage).where(reached > 0, 1)
    if not ((weight < 0.99) & (context.first > TISSUE)).any():  # it ends in air
        return guided
    unguided = bind(context.without_aux())

    def denoise(noisy: Tensor, level: float, previous: Estimate | None = None) -> Estimate:
        earlier = (None, None) if previous is None else previous.features
        alone, helped = unguided(noisy, level, earlier[0]), guided(noisy, level, earlier[1])
        return Estimate(alone.image.lerp(helped.image, weight), helped.spread, (alone, helped))

    return denoise
