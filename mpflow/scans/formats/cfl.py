"""BART's pairs of a text header (.hdr) and column-major complex64 samples (.cfl)."""

import re
from collections.abc import Sequence
from math import prod
from pathlib import Path

import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.formats.arrays import kspace_of
from mpflow.scans.formats.layout import Axes, parse_layout
from mpflow.scans.limits import MAX_SAMPLES, check_size, read_small
from mpflow.scans.types import KSpace

_COILS, _SLICES, _MOST = 3, 13, 32  # BART's COIL_DIM and SLICE_DIM; it has 16 dimensions
_DIMENSIONS = re.compile(r"^[ \t]*#[ \t]*Dimensions[ \t]*\n([^#]*)", re.M)


def parse_dimensions(text: str, name: str) -> tuple[int, ...]:
    found = _DIMENSIONS.search("\n".join(text.splitlines()))
    words = found[1].split() if found else []
    if not 0 < len(words) <= _MOST or not all(re.fullmatch("[0-9]{1,10}", w) for w in words):
        raise MpflowError(
            f"{name}: a BART header has the line '# Dimensions', then a line of whole numbers"
        )
    dimensions = tuple(map(int, words))
    check_size(dimensions, name, MAX_SAMPLES)
    return dimensions


def _bart_axes(dimensions: Sequence[int], name: str) -> Axes:
    """The first three are k-space, of which a single slice uses any two."""
    spatial = [axis for axis, n in enumerate(dimensions[:3]) if n > 1]
    names = dict(zip(spatial, ("rows", "cols", "partitions"), strict=False))
    names |= {_COILS: "coils"} | ({} if len(spatial) == 3 else {_SLICES: "slices"})
    if len(spatial) < 2:
        raise MpflowError(f"{name}: Cartesian k-space fills two of BART's first three dimensions")
    for axis, n in enumerate(dimensions):
        if n > 1 and axis not in names:
            raise MpflowError(
                f"{name}: BART's dimension {axis} has length {n}, but only k-space (0 to 2), coils "
                f"({_COILS}) and the slices of 2-D k-space ({_SLICES}) are read; take one with "
                "`bart slice`, or name the axes with --layout"
            )
    return tuple(names.get(axis) for axis in range(len(dimensions)))


def _require_partitions(stored: np.ndarray, name: str) -> None:
    """Slices are often kept in dimension 2. They lack the central peak of a k-space axis."""
    peaks = np.array([np.abs(stored[:, :, n]).max() for n in range(stored.shape[2])])
    central = abs(int(peaks.argmax()) - len(peaks) // 2) <= 1
    if np.isfinite(peaks).all() and not (central and peaks.max() > 3 * np.median(peaks)):
        raise MpflowError(
            f"{name}: BART's dimension 2 is for 3-D k-space, but here it may hold slices; "
            "pass --layout rows,cols,slices or rows,cols,partitions, with ',coils' if it has them"
        )


def read_cfl(path: Path, name: str, layout: str | None) -> KSpace:
    header, samples = path.with_suffix(".hdr"), path.with_suffix(".cfl")
    text = read_small(header).decode("utf-8-sig", errors="replace")
    dimensions = parse_dimensions(text, f"{name} (header {header.name})")
    if (size := samples.stat().st_size) != (needed := 8 * prod(dimensions)):
        raise MpflowError(
            f"{name}: {samples.name} has {size:,} bytes, but the dimensions in {header.name} "
            f"need {needed:,}; it is truncated, or the two are not a pair"
        )
    stored = np.asarray(np.memmap(samples, "<c8", "r", shape=dimensions, order="F"))
    axes = parse_layout(layout, dimensions, name) if layout else _bart_axes(dimensions, name)
    if not layout and "partitions" in axes:
        _require_partitions(stored, name)
    return kspace_of(stored, axes, name)
