"""Finding a head that is wrapped by half the field of view, and making it whole.

k-space made as `fftshift(fft2(image))` puts the head in the four corners of its centred transform,
and lines of alternating sign do the same along one axis. The samples here are complex64 of
(slices or partitions, coils, rows, cols).
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

_AXIS_NAMES = {0: "partitions", 2: "rows", 3: "columns"}
_MOST_SLICES = 12  # that are looked at
_REACH = 12  # samples on each side of the echo that are used along the other axes
_SHORTEST = 8  # a shorter axis is left alone
_MEASURED = 0.7  # the share of the lines' energy that must be sampled at a frequency to use it

# These were set on slices and crops of real and phantom heads, wrapped and not.
_CAP = 0.35  # of bright tissue's magnitude; the next four are ratios of energies
_THROUGH_HEAD = 0.25  # both edges cut the head if they hold this much of the brightest line
_AIR = 0.33  # the middle is air if it holds less than this much of the edges
_DIM = 0.6  # which is enough once another axis is wrapped, as both usually have one cause
_JUMP = 1.8  # a step between neighbouring lines is a cut if it is this many times the others
_OFF_CENTRE = 0.2  # of the field of view; a head centred farther from the edge is just off-centre


def _echo(samples: np.ndarray, axes: Sequence[int]) -> dict[int, int]:
    """The index of the strongest sample in the central quarter of each of these axes."""
    starts = {axis: samples.shape[axis] * 3 // 8 for axis in axes}
    block = tuple(
        slice(starts[axis], n * 5 // 8 + 1) if axis in axes else slice(None)
        for axis, n in enumerate(samples.shape)
    )
    strength = np.abs(samples[block])
    peak = np.unravel_index(strength.argmax(), strength.shape)
    return {axis: start + int(peak[axis]) for axis, start in starts.items()}


def _window(strip: np.ndarray, centre: int) -> np.ndarray | None:
    """Weights along the last axis for the unbroken run of samples around the echo.

    Samples outside that run would add copies of the head, which fill the air.
    """
    energy = sum((np.abs(coil) ** 2).sum(-1) for coil in strip.swapaxes(0, 1))
    usable = np.tensordot(energy, strip.any(1), 2) > _MEASURED * np.sum(energy)
    if usable.all():
        return np.ones(len(usable))
    distance = np.abs(np.arange(len(usable)) - centre)
    if (gap := distance[~usable].min()) < 3:
        return None
    return np.cos(np.pi / 2 * distance / gap) ** 2 * (distance < gap)


def _lines(samples: np.ndarray, echo: dict[int, int], axis: int) -> np.ndarray | None:
    """A magnitude image as (positions along the axis, all else), blurred along the other axes."""
    block = tuple(
        slice(max(echo[a] - _REACH, 0), echo[a] + _REACH + 1)
        if a in echo and a != axis
        else np.s_[:]
        for a in range(4)
    )
    strip = samples[block].swapaxes(axis, 3)
    if samples.shape[axis] < _SHORTEST or (window := _window(strip, echo[axis])) is None:
        return None
    along = (0, 1, 2) if 0 in echo else (1, 2)
    images = (np.fft.ifftn(coil * window, axes=along) for coil in strip.swapaxes(0, 1))
    magnitude = np.sqrt(sum(np.abs(image) ** 2 for image in images))
    return np.fft.fftshift(magnitude.reshape(-1, len(window)).T, 0)


def _middle_over_edges(lines: np.ndarray) -> float:
    """Low where the head runs on across the image's edge, and ends in its middle."""
    # Capping measures how much of a line is tissue, however bright a coil or fold-over makes it.
    energy = (np.minimum(lines, _CAP * np.percentile(lines, 99)) ** 2).sum(1)
    steps = ((lines - np.roll(lines, 1, 0)) ** 2).sum(1)  # the first is across the edge
    size, middle = len(lines), len(lines) // 2
    side, width = max(size // 16, 1), max(size // 32, 1)
    edges = min(energy[:side].mean(), energy[-side:].mean())
    cut_at_edge = steps[0] > max(steps[1:].max(), _JUMP * steps[[-1, 1]].max())
    if cut_at_edge or not edges > _THROUGH_HEAD * energy.max():
        return np.inf
    # A slab or a cropped image has no air, but its two cut faces meet in the middle. Unlike the
    # fissure between the hemispheres, that leaves the lines on either side different.
    jump = min(steps[middle], ((lines[middle + 1] - lines[middle - 2]) ** 2).sum())
    if jump > max(_JUMP * np.delete(steps, middle).max(), 1e-3 * edges):
        return 0.0
    if abs(np.angle(np.fft.fft(energy)[1])) > 2 * np.pi * _OFF_CENTRE:
        return np.inf
    around = energy[middle - width : middle + width]
    return float(np.convolve(around, np.ones(width) / width, "valid").min() / edges)


def wrapped_axes(samples: np.ndarray, slab: bool) -> list[int]:
    """The axes along which the head is wrapped. In a `slab`, axis 0 is k-space too."""
    if not slab:
        step = -(-len(samples) // _MOST_SLICES)
        samples = samples[step // 2 :: step]
    echo = _echo(samples, (0, 2, 3) if slab else (2, 3))
    views = {axis: _lines(samples, echo, axis) for axis in echo}
    ratios = {a: _middle_over_edges(lines) for a, lines in views.items() if lines is not None}
    limit = _DIM if any(ratio < _AIR for ratio in ratios.values()) else _AIR
    return [axis for axis, ratio in ratios.items() if ratio < limit]


def unwrap(arrays: Sequence[np.ndarray], axes: Sequence[int]) -> tuple[str, ...]:
    """Move each image by half along these axes, in place, as `ifftshift` would. Returns a note."""
    for samples, axis in product(arrays, axes):
        size = samples.shape[axis]
        turns = (np.arange(size) - size // 2) * (size // 2) % size / size
        samples.swapaxes(axis, 3)[...] *= np.exp(2j * np.pi * turns).astype(np.complex64)
    names = " and ".join(_AXIS_NAMES[axis] for axis in axes)
    note = (
        f"the head was split across the edges of the image along its {names}, as when an "
        "fftshift is left out; it was shifted by half the field of view to make it whole"
    )
    return (note,) if axes else ()
