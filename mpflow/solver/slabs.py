"""A problem cut into slabs of slices, each with what is known of it before sampling."""

from collections.abc import Iterator
from itertools import chain, pairwise

import attrs
import torch
from torch import Tensor

from mpflow.errors import MpflowError
from mpflow.protocols import NEIGHBOURS, Context, Estimate, Posterior, gain
from mpflow.scans.contrasts import ANY
from mpflow.solver.operators import NOISE_FLOOR, linear_estimate, seen_through
from mpflow.solver.phase import without_phase
from mpflow.solver.planes import Plane, SliceOperator
from mpflow.solver.problem import Problem
from mpflow.solver.seams import continued
from mpflow.solver.windows import Window, windows


def _no_prior(noisy: Tensor, level: float, previous: Estimate | None = None) -> Estimate:
    raise MpflowError("this sampler needs a prior, as in --set prior=flow")


def _posterior(
    view: SliceOperator, y: Tensor, interpolated: Tensor, first: Tensor, context: Context
) -> Posterior:
    known, axis = (y, interpolated, first, context), view.separable * (view.plane.order[0] - 3)
    return Posterior(view, *known, _no_prior, None, view.prox, view.energy, axis)


def _slab(
    problem: Problem, plane: Plane, span: slice, for_prior: bool
) -> tuple[slice, Posterior, Tensor]:
    """Also its layers: the linear estimate and then, with a guide, aux, seen and coverage."""
    view, y = SliceOperator(problem.operator, plane), problem.measurement
    axis, noise = plane.order[0] - 3, max(problem.noise, NOISE_FLOOR)
    if view.separable:
        view = SliceOperator(problem.operator.select(plane.order[0], span), plane)
        y = y.narrow(axis, span.start, span.stop - span.start)
    interpolated = view.interpolate(y)
    strength = gain(view, interpolated)
    first = linear_estimate(view, y, noise, strength, interpolated)
    layers, aux_contrast = [without_phase(first)[0]], ANY
    for guide in problem.guides[:1]:
        aux, aux_contrast = plane.slices(guide.image)[span], guide.contrast
        covered = aux.new_ones(()) if guide.coverage is None else plane.slices(guide.coverage)[span]
        covered, seen = covered.expand_as(aux), aux
        if for_prior:
            seen = seen_through(view, continued(aux, covered), y, noise, strength)
        layers += [aux, seen, covered]
    blank = first.new_empty(0)  # the stacks are filled in once the neighbouring slabs are known
    context = Context(problem.contrast, aux_contrast, blank, blank, blank, blank, noise, strength)
    return span, _posterior(view, y, interpolated, first, context), torch.stack(layers)


def _in_windows(span: slice, slab: Posterior) -> Iterator[tuple[Window, Posterior]]:
    """Large slices as problems of their own, where the operator is local enough to be cropped.

    What a window's measurement owes to the pixels beyond it is taken from the linear estimate.
    """
    view, (count, rows, cols) = slab.operator, slab.first.shape
    assert isinstance(view, SliceOperator)
    whole, residual = (span, slice(0, rows), slice(0, cols)), None
    for window in (parts := windows(whole)):
        box = slice(0, count), *window.reach[1:]
        if len(parts) == 1 or not (cropped := view.crop_slices(box, slab.first)):
            yield Window(whole, whole), slab
            return
        residual = slab.measurement - view.forward(slab.first) if residual is None else residual
        (local, measured), first = cropped, slab.first[box]
        known = residual[measured] + local.forward(first), slab.interpolated[box], first
        yield window, _posterior(local, *known, slab.context)


def _with_neighbours(context: Context, layers: Tensor, own: slice, reach: int) -> Context:
    """A neighbour that is absent, blank or beyond `reach` repeats the nearer slice."""
    usable = layers[0].flatten(1).any(1)
    places = [torch.arange(own.start, own.stop, device=layers.device)]
    for _ in range(reach):
        below, above = (places[0] - 1).clamp(min=0), (places[-1] + 1).clamp(max=len(usable) - 1)
        places = [
            below.where(usable[below], places[0]),
            *places,
            above.where(usable[above], places[-1]),
        ]
    index = torch.stack(places, 1)
    if usable.all() and own == slice(0, len(usable)):  # overlapping views take a fifth the memory
        ends = torch.arange(-reach, len(usable) + reach, device=index.device).clamp(0, own.stop - 1)
        stacks = (layer[ends].unfold(0, 2 * reach + 1, 1).movedim(-1, 1) for layer in layers[:3])
    else:
        stacks = (layer[index] for layer in layers[:3])
    first, *guide = (stack.expand(-1, 2 * NEIGHBOURS + 1, -1, -1) for stack in stacks)
    if not guide:
        return attrs.evolve(context, first_stack=first, aux_stack=first).without_aux()
    if not layers[3].all():
        covered, centre = (layers[3] > 0)[index], layers[3, own, None]
        guide = [s.where(covered, s[:, NEIGHBOURS, None]).mul_(centre) for s in guide]
    named = {"first_stack": first, "aux_stack": guide[0], "seen_stack": guide[1]}
    return attrs.evolve(context, coverage=layers[3, own], **named)


def slabs(
    problem: Problem, plane: Plane, pixels: int, for_prior: bool = True
) -> Iterator[tuple[Window, Posterior]]:
    """Slabs of about this many pixels, with the first guide, and as yet with no prior or guidance.

    Three are held at a time, however large the volume. Only priors read neighbours and `seen`.
    """
    count, rows, cols = (problem.shape[axis] for axis in plane.order)
    separable = SliceOperator(problem.operator, plane).separable
    depth = max(pixels // (rows * cols), NEIGHBOURS) if separable else count
    spans = (slice(start, min(start + depth, count)) for start in range(0, count, depth))
    before: list[Tensor] = []
    for here, after in pairwise(
        chain((_slab(problem, plane, s, for_prior) for s in spans), [None])
    ):
        assert here is not None
        span, slab, layers = here
        beyond = [] if after is None else [after[2][:, :NEIGHBOURS]]
        start = NEIGHBOURS * len(before)
        own = slice(start, start + len(slab.first))
        for window, part in _in_windows(span, slab):
            parts = [t[:, :, *window.reach[1:]] for t in (*before, layers, *beyond)]
            near = torch.cat(parts, 1) if parts[1:] else parts[0]
            context = _with_neighbours(part.context, near, own, NEIGHBOURS * for_prior)
            yield window, attrs.evolve(part, context=context)
        before = [layers[:, -NEIGHBOURS:]]
