"""Whether the scanner zero-filled k-space, and so saved more voxels than it acquired.

Anatomy fades gradually towards high frequencies, and white noise does not fade at all. Zero
filling shows as a spectrum that is nearly level and then falls off a cliff.
"""

from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mpflow.scans.intensity import spread_over, tissue_threshold

_FREQUENCIES = np.linspace(0, 1, 65)  # as shares of the highest that the voxels can hold
# The rest were chosen by trial.
_LENGTHS = 24, 12  # voxels in a run; long ones place the cliff better, short ones fit in the head
_SHORTEST = 6  # an axis with fewer voxels has too few frequencies to tell
_FINER = 2  # along an axis this much finer than both others, anatomy itself lacks fine detail
_FEWEST_RUNS, _RUNS = 60, 4000  # the runs that are needed, and the most that are looked at
_DARKEST, _AIR = 0.25, 0.5  # a voxel is air below this share of its run, or of the tissue threshold
_STRONG = 0.9  # runs above this quantile of energy are scaled down to it, so that none dominates
_CLIFF_WIDTH, _CLIFF_DEPTH = 0.22, 20  # within this span of frequencies, power falls this manyfold
_ABRUPT = 2.5  # the cliff's fall in decibels, over the fall just before it; a Gaussian has less
_WHITE = 0.75  # white noise keeps at least this share of its power at high frequencies
_LEAKAGE = 0.7  # frequency bins by which the taper makes a sharp cliff seem to end later


def _spectra(volume: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The power spectra of runs of voxels along the last axis, and those voxels' magnitudes.

    Each run is a difference between four nearby lines, which leaves noise and little anatomy.
    Runs that meet a mask are left out, since its edge fills the empty band.
    """
    windows = sliding_window_view(volume, length, 2)
    lags = [min(size - 1, 2) for size in volume.shape[:2]]
    room = np.subtract(windows.shape[:3], [*lags, 0])
    rows, cols, starts = np.unravel_index(spread_over(int(room.prod()), _RUNS), room)
    corners = list(product(*(sorted({0, lag}) for lag in lags)))
    lines = np.array([windows[rows + down, cols + across, starts] for down, across in corners])
    lines = lines[:, lines.all((0, 2))].astype(float)
    runs = np.tensordot([(-1) ** np.count_nonzero(corner) for corner in corners], lines, 1)
    angles = np.pi * (np.arange(length) + 0.5)
    waves = np.sin(angles / length) * np.exp(1j * np.outer(_FREQUENCIES, angles))
    return np.abs(runs @ waves.T) ** 2, np.abs(lines).mean(0)


def _falls(spectrum: np.ndarray, width: float) -> np.ndarray:
    """At each frequency, the power `width` earlier, over the highest power from here on."""
    beyond = np.maximum.accumulate(spectrum[::-1])[::-1]
    return np.interp(_FREQUENCIES - width, _FREQUENCIES, spectrum, left=0) / beyond


def _band_edge(volume: np.ndarray, length: int, tissue: float, thick: bool) -> float | None:
    """The frequency of the cliff along the last axis, if runs of this length show one."""
    power, sizes = _spectra(volume, length)
    brightness, energy = sizes.mean(1), power.mean(1)
    # Runs that touch air are left out: taking the magnitude there fills the empty band.
    inside = (brightness > tissue) & (sizes.min(1) > _DARKEST * brightness) & (energy > 0)
    if inside.sum() < _FEWEST_RUNS:
        return None
    air = power[sizes.max(1) < _AIR * tissue]
    power, brightness, energy = power[inside], brightness[inside], energy[inside]
    # The quietest third of the runs shows the cliff best. The rest must agree, or detail is lost.
    quiet = power[np.argsort(energy / brightness**2)[: len(power) // 3]].mean(0)
    every = (power / np.maximum(energy, np.quantile(energy, _STRONG))[:, None]).mean(0)
    resolution = 2 / length
    width = max(_CLIFF_WIDTH, 2 * resolution)
    falls = _falls(quiet, width)
    steep = (falls > _CLIFF_DEPTH) & (_falls(every, width) > _CLIFF_DEPTH / 2)
    if not steep.any():
        return None
    foot = _FREQUENCIES[steep.argmax()]
    before, top = np.interp([foot - 2 * width, foot - width], _FREQUENCIES, quiet)
    depth = falls[foot + resolution / 2 >= _FREQUENCIES].max()
    # Without a level stretch before it, a cliff may be smooth anatomy, unless the slices are thick.
    if (foot - width < resolution / 2 and not thick) or depth < (before / top) ** _ABRUPT:
        return None
    if len(air) >= _FEWEST_RUNS:
        # Smooth anatomy may fall steeply too, but only as far as the air's white noise.
        low, high = np.median(air, 0)[[_FREQUENCIES.size // 4, -_FREQUENCIES.size // 4]]
        if high > _WHITE * low and quiet.min() > high / 2:
            return None
    return float(foot - _LEAKAGE * resolution)


def acquired_shares(volume: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The voxels acquired over the voxels saved, along each axis: 0.5 for zero filling by 2."""
    shares, tissue = np.ones(3), tissue_threshold(volume)
    for axis, size in enumerate(volume.shape):
        others = np.delete(spacing, axis)
        if size < _SHORTEST or others.min() >= _FINER * spacing[axis]:
            continue
        lines, thick = np.moveaxis(volume, axis, 2), spacing[axis] > others.max()
        lengths = sorted({min(length, size) for length in _LENGTHS}, reverse=True)
        edges = (_band_edge(lines, length, tissue, thick) for length in lengths)
        shares[axis] = next(filter(None, edges), 1)
    return shares
