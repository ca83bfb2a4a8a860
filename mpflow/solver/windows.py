"""Cutting large slices into overlapping windows, so that memory does not grow with them."""

from itertools import pairwise, product

import attrs
import numpy as np

Box = tuple[slice, slice, slice]  # of (slices, rows, cols)
_LARGE = 640 * 640  # pixels; clinical slices are no larger, and are solved whole
_SIDE = 176  # pixels of a window, without its overlap
_OVERLAP = 24  # pixels; what lies farther away changes the network's answer by less than rounding
_GRID = 8  # windows start on the grid of the network's strides


@attrs.frozen
class Window:
    """Work is done on `reach`, and only the `own` part of it is kept."""

    own: Box
    reach: Box

    @property
    def own_within_reach(self) -> tuple[slice, ...]:
        pairs = zip(self.own, self.reach, strict=True)
        return tuple(slice(own.start - far.start, own.stop - far.start) for own, far in pairs)


def _split(span: slice) -> list[tuple[slice, slice]]:
    length = span.stop - span.start
    starts = np.linspace(0, length, -(-length // _SIDE), endpoint=False) // _GRID * _GRID
    edges = [*(span.start + int(start) for start in starts), span.stop]
    return [
        (slice(a, b), slice(max(a - _OVERLAP, span.start), min(b + _OVERLAP, span.stop)))
        for a, b in pairwise(edges)
    ]


def windows(box: Box) -> list[Window]:
    """Windows whose own parts fill the box. Unless its slices are large, there is one."""
    deep, rows, cols = box
    if (rows.stop - rows.start) * (cols.stop - cols.start) <= _LARGE:
        return [Window(box, box)]
    return [
        Window((deep, down[0], across[0]), (deep, down[1], across[1]))
        for down, across in product(_split(rows), _split(cols))
    ]
