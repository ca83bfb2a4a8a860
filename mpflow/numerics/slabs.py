"""A problem cut into slabs of slices, each with what is known of it before sampling."""

from collections.abc import Iterator
from itertools import chain, pairwise

import attrs
import torch
from torch import Tensor

from mpflow.numerics.operators import NOISE_FLOOR, gain, linear_estimate, seen_through
from mpflow.numerics.phase import without_phase
from mpflow.numerics.planes import Plane, SliceOperator
from mpflow.numerics.problem import Problem
from mpflow.numerics.windows import Window, windows
from mpflow.protocols import NEIGHBOURS, Context


@attrs.frozen(eq=False)
class Slab:
    """Slices that the operator measures apart from all others."""

    window: Window  # among all the slices of the plane
    operator: SliceOperator
    measurement: Tensor
    interpolated: Tensor
    first: Tensor
    gain: float
    layers: Tensor  # real (4, slices, rows, cols): first, aux, seen and coverage


def _slab(problem: Problem, plane: Plane, span: slice, noise: float, rich: bool) -> Slab:
    view, y = SliceOperator(problem.operator, plane), problem.measurement
    if view.separable:
        normal = plane.order[0]
        view = SliceOperator(problem.operator.select(normal, span), plane)  # type: ignore[attr-defined]
        y = y.narrow(normal - 3, span.start, span.stop - span.start)
    interpolated = view.interpolate(y)
    strength = gain(view, interpolated)
    first = linear_estimate(view, y, noise, strength, interpolated)
    layers = first.real.new_zeros(4, *first.shape)
    layers[0] = without_phase(first)[0]
    if problem.aux is not None:
        layers[1] = plane.slices(problem.aux)[span]
        layers[2] = seen_through(view, layers[1], y, noise, strength) if rich else layers[1]
        layers[3] = 1 if problem.coverage is None else plane.slices(problem.coverage)[span]
    place = span, slice(0, first.shape[1]), slice(0, first.shape[2])
    return Slab(Window(place, place), view, y, interpolated, first, strength, layers)


def _windows(slab: Slab) -> Iterator[Slab]:
    """Large slices as problems of their own, where the operator is local enough to be cropped.

    What a window's measurement owes to the pixels beyond it is taken from the linear estimate.
    """
    view, parts = slab.operator, windows(slab.window.own)
    if len(parts) == 1 or not hasattr(view.operator, "crop"):
        yield slab
        return
    residual = slab.measurement - view.forward(slab.first)
    shape = view.plane.volume(slab.first).shape
    for part in parts:
        box = slice(0, len(slab.first)), *part.reach[1:]
        cropped, measured = view.operator.crop(view.plane.volume_box(box, shape))
        local, first = SliceOperator(cropped, view.plane), slab.first[box]
        y = residual[measured] + local.forward(first)
        yield Slab(part, local, y, slab.interpolated[box], first, slab.gain, slab.layers[:, *box])


def _stacks(layers: Tensor, own: slice) -> list[Tensor]:
    """First, aux and seen stacks. A neighbour that is absent or blank repeats the nearer slice."""
    usable = layers[0].flatten(1).any(1)
    places = [torch.arange(own.start, own.stop, device=layers.device)]
    for _ in range(NEIGHBOURS):
        below, above = (places[0] - 1).clamp(min=0), (places[-1] + 1).clamp(max=len(usable) - 1)
        places = [
            below.where(usable[below], places[0]),
            *places,
            above.where(usable[above], places[-1]),
        ]
    index = torch.stack(places, 1)
    first, aux, seen = (layer[index] for layer in layers[:3])
    if not layers[3].all():
        covered, centre = layers[3][index] > 0, layers[3, own, None]
        aux, seen = (s.where(covered, s[:, NEIGHBOURS, None]) * centre for s in (aux, seen))
    return [first, aux, seen]


def slabs(
    problem: Problem, plane: Plane, pixels: int, rich: bool = True
) -> Iterator[tuple[Slab, Context]]:
    """Slabs of about this many pixels. Three are held at a time, however large the volume.

    Unless `rich`, a context lacks what only priors read: each neighbour repeats its own slice.
    """
    count, rows, cols = (problem.shape[axis] for axis in plane.order)
    separable = SliceOperator(problem.operator, plane).separable
    depth = max(pixels // (rows * cols), NEIGHBOURS) if separable else count
    noise = max(problem.noise, NOISE_FLOOR)
    spans = (slice(start, min(start + depth, count)) for start in range(0, count, depth))
    before: list[Tensor] = []
    for slab, after in pairwise(
        chain((_slab(problem, plane, s, noise, rich) for s in spans), [None])
    ):
        assert slab is not None
        beyond = [] if after is None else [after.layers[:, :NEIGHBOURS]]
        start = NEIGHBOURS * len(before)
        own = slice(start, start + len(slab.first))
        for part in _windows(slab):
            layers = [
                near[:, :, *part.window.reach[1:]] for near in (*before, slab.layers, *beyond)
            ]
            if rich:
                first, aux, seen = _stacks(torch.cat(layers, 1), own)
            else:
                stack = part.layers[:3, :, None].expand(-1, -1, 2 * NEIGHBOURS + 1, -1, -1)
                first, aux, seen = stack
            contrasts = problem.contrast, problem.aux_contrast
            yield part, Context(*contrasts, first, aux, seen, part.layers[3], noise, part.gain)
        before = [slab.layers[:, -NEIGHBOURS:]]
