"""Naming the axes of a k-space array."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from mpflow.errors import MpflowError, unknown
from mpflow.scans.limits import MAX_COILS, MAX_SAMPLES, check_size

Axes = tuple[str | None, ...]  # None stands for an axis of length 1
_NAMES = ("slices", "partitions", "coils", "rows", "cols")  # in their order in memory


def parse_layout(layout: str, shape: Sequence[int], name: str) -> Axes:
    """`layout` names every axis, or all but those of length 1 or trailing ones."""
    names = [word.replace("columns", "cols") for word in re.findall(r"[^\s,]+", layout.lower())]
    for word in names:
        if word not in _NAMES:
            raise MpflowError(f"{name}: {unknown('layout axis', word, _NAMES)}")
    if len(set(names)) < len(names) or not {"rows", "cols"} <= set(names):
        raise MpflowError(f"{name}: the layout '{layout}' must name rows and cols, and none twice")
    if {"slices", "partitions"} <= set(names):
        raise MpflowError(f"{name}: a layout has slices or partitions (3-D k-space), not both")
    if len(names) <= len(shape) and all(n == 1 for n in shape[len(names) :]):
        return (*names, *[None] * (len(shape) - len(names)))
    if len(names) != sum(n != 1 for n in shape):
        raise MpflowError(
            f"{name}: the layout '{layout}' names {len(names)} axes, "
            f"but the shape is {tuple(shape)}"
        )
    return tuple(None if n == 1 else names.pop(0) for n in shape)


def usual_axes(shape: Sequence[int], name: str) -> Axes:
    """fastMRI's order, (slices[, coils], rows, cols), or a single slice."""
    if not 2 <= len(shape) <= 4:
        raise MpflowError(
            f"{name}: k-space has the axes (slices[, coils], rows, cols), but its shape is "
            f"{tuple(shape)}; name them with --layout"
        )
    return (*("slices", "coils")[: len(shape) - 2], "rows", "cols")


def array_axes(shape: Sequence[int], aux_shape: Sequence[int] | None, name: str) -> Axes:
    """The first of three axes may be slices or coils, so the aux's shape has to tell."""
    if len(shape) != 3 or shape[0] == 1:
        return usual_axes(shape, name)
    first, rows, cols = shape
    for axis, slices in (("slices", first), ("coils", 1)):
        if aux_shape is not None and tuple(aux_shape) == (rows, cols, slices):
            return axis, "rows", "cols"
    hint = "" if aux_shape is None else f", and the aux's shape {tuple(aux_shape)} fits neither"
    raise MpflowError(
        f"{name}: the first axis of {tuple(shape)} may be slices or coils{hint}; "
        "pass --layout slices,rows,cols or --layout coils,rows,cols"
    )


def check_samples(shape: Sequence[int], name: str) -> None:
    """Refuse k-space of (slices, coils, rows, cols) that is past the limits."""
    check_size(shape, name, MAX_SAMPLES)
    check_size((*shape[2:], shape[0]), name)
    if shape[1] > MAX_COILS:
        raise MpflowError(
            f"{name}: it has {shape[1]} coils, and the limit is {MAX_COILS}; "
            "if that axis is not coils, name the axes with --layout"
        )


def arrange(stored: Any, axes: Axes, name: str) -> np.ndarray:
    """A new complex64 array of (slices or partitions, coils, rows, cols).

    `stored` is anything that can be indexed. It is copied piece by piece, to hold it only once.
    """
    place = {"slices": 0, "partitions": 0, "coils": 1, "rows": 2, "cols": 3}
    order = [place[axis] for axis in axes if axis]
    sizes = dict(zip(order, (n for n, a in zip(stored.shape, axes, strict=True) if a), strict=True))
    shape = [sizes.get(axis, 1) for axis in range(4)]
    check_samples(shape, name)
    samples = np.empty(shape, np.complex64)
    absent = [axis for axis in range(4) if axis not in order]
    target = samples.transpose(*order, *absent).reshape(stored.shape, copy=False)
    if isinstance(stored, np.ndarray):
        target[...] = stored
    else:
        for index in range(len(target)):
            target[index] = stored[index]
    return samples
