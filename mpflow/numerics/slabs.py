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
from mpflow.protocols import NEIGHBOURS, Context


@attrs.frozen(eq=False)
class Slab:
    """Slices that the operator measures apart from all others."""

    span: slice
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
    return Slab(span, view, y, interpolated, first, strength, layers)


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
        if rich:
            first, aux, seen = _stacks(torch.cat([*before, slab.layers, *beyond], 1), own)
        else:
            first, aux, seen = slab.layers[:3, :, None].expand(-1, -1, 2 * NEIGHBOURS + 1, -1, -1)
        contrasts = problem.contrast, problem.aux_contrast
        yield slab, Context(*contrasts, first, aux, seen, slab.layers[3], noise, slab.gain)
        before = [slab.layers[:, -NEIGHBOURS:]]
