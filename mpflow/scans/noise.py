"""The noise level of an image, from the weakest frequencies of its flattest blocks of voxels.

Blocks are chosen by some of their DCT coefficients and measured by others, so that choosing the
flattest does not bias the result (Ponomarenko et al. 2007).
"""

from collections.abc import Iterable, Sequence
from functools import reduce

import attrs
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mpflow.scans.intensity import spread_over, tissue_threshold
from mpflow.scans.zero_filling import acquired_shares

RAYLEIGH_MEAN = 1.253  # √(π/2): the mean of air in a magnitude image, in units of the noise
_RAYLEIGH = 0.523  # √(4/π − 1): the standard deviation of that air, over its mean
# A Rice distribution's mean over σ, and its variance over σ², at signals of 0 to 10 σ.
_RICE_MEANS = (RAYLEIGH_MEAN, 1.549, 2.272, 3.173, 5.101, 10.05)
_RICE_VARIANCES = (0.429, 0.602, 0.836, 0.935, 0.979, 0.995)
_TINY = 1e-60  # keeps a constant block's logarithms and ratios finite
# The rest were chosen by trial.
_SIDE, _BLOCKS = 4, 3000  # voxels along a block's side, and the most blocks that are looked at
_FLATTEST, _FEWEST = 0.15, 24  # the share of blocks that is measured, and their least number
_WHITE, _ANATOMY = 1.35, 4.0  # the steepest `slope` of pure noise, and that of a noiseless brain
_LEAST_SHARE = 0.1  # of the weakest frequencies' energy that is always counted as noise
_MAYBE_AIR, _SURELY_AIR = 3, 2  # blocks darker than this many times the noise may be, or are, air
_AIR_LEAST, _AIR_MOST = 0.8, 1.05  # the spread that passes for air, over Rayleigh's
_CLIFF = 0.6  # an axis whose last frequency has less of its first's energy may be interpolated
_UPSAMPLINGS, _SHORTEST_AXIS = (2, 3, 4), 32  # factors that are tried, on axes of this many voxels
_INTERPOLATED_MM = 0.95  # scanners seldom acquire voxels as small as they save below this size
_FULL_BAND = 0.9  # noise that fills this share of the band is near enough to white
_LOUD = 0.25  # of the tissue threshold; a background with more noise has not been suppressed
_LOUDER = 2  # the head's noise is used if it is this many times the background's


def dct_matrix(size: int) -> np.ndarray:
    """The orthonormal DCT-II, a frequency to a row."""
    from scipy.fft import dct

    return dct(np.eye(size), norm="ortho", axis=0)


def _blocks(volume: np.ndarray, brighter_than: float) -> np.ndarray:
    """Blocks that hold no zero, since a zero is a voxel that was masked."""
    cube = np.minimum(volume.shape, _SIDE)
    flat = np.where(np.arange(3) == np.argmin(volume.shape), 1, cube)
    for shape in (cube, flat):  # a mask may leave no room for a cube
        windows = sliding_window_view(volume, shape.tolist())
        places = spread_over(int(np.prod(windows.shape[:3])), _BLOCKS)
        blocks = windows[np.unravel_index(places, windows.shape[:3])]
        if (whole := blocks.all((1, 2, 3))).any():
            break
    return blocks[whole & (blocks.mean((1, 2, 3), float) > brighter_than)]


@attrs.frozen(eq=False)
class _Floor:
    """The noise floor: the variation that remains in the flattest blocks."""

    level: float = 0.0  # of the noise
    slope: float = np.inf  # energy in the second weakest quarter of frequencies over the weakest
    brightness: float = 0.0
    cliffs: tuple[bool, ...] = (False, False, False)  # for each axis


def _has_cliff(spectrum: np.ndarray, axis: int) -> bool:
    along = np.moveaxis(spectrum, axis, 0)
    along = along[:, along.shape[1] // 2 :, along.shape[2] // 2 :].mean((1, 2))
    return len(along) > 2 and along[-1] < _CLIFF * along[1]


def _is_air(values: np.ndarray) -> bool:
    """Whether these blocks of a magnitude image are pure noise. Uniform tissue would vary less
    within a block, and other tissue would vary more overall."""
    expected = _RAYLEIGH * values.mean()
    return np.median(values.std(1)) > _AIR_LEAST * expected and values.std() < _AIR_MOST * expected


def _noise_gains(size: int, band: float) -> np.ndarray:
    """The standard deviation of each DCT coefficient of unit noise. `band` is the noise's
    bandwidth, as a multiple of the bandwidth that the voxels can hold."""
    lags, dct = np.subtract.outer(np.arange(size), np.arange(size)), dct_matrix(size)
    return np.diag(dct @ np.sinc(band * lags) @ dct.T) ** 0.5


def _floor(blocks: np.ndarray, magnitude: bool, bands: Iterable[float] = (1, 1, 1)) -> _Floor:
    shape = blocks.shape[1:]
    if not blocks.size or blocks[0].size < 8:
        return _Floor()
    values = blocks.reshape(len(blocks), -1).astype(float)
    sizes = np.abs(values @ reduce(np.kron, map(dct_matrix, shape)).T)
    sizes /= reduce(np.kron, map(_noise_gains, shape, bands))
    # Frequencies are ranked by averages along each axis, so that a chance low cannot win.
    typical = np.log(sizes[:: len(sizes) // 256 | 1] + _TINY).mean(0).reshape(shape)
    ranks = sum(typical.mean(others, keepdims=True) for others in ((1, 2), (0, 2), (0, 1)))
    quarter = values.shape[1] // 4
    faintest, second, rest = np.split(1 + np.ravel(ranks)[1:].argsort(), [quarter, 2 * quarter])
    count = max(round(_FLATTEST * len(blocks)), min(_FEWEST, len(blocks) // 2), 1)
    flattest = np.argpartition(sizes @ np.bincount(rest, minlength=typical.size), count - 1)[:count]
    energy, means = (sizes[flattest] + _TINY) ** 2, values[flattest].mean(1, keepdims=True)
    shrink, faint = np.ones_like(means), energy[:, faintest].mean(1, keepdims=True)
    for _ in range(4 * magnitude):  # noise varies less in the dark (Koay and Basser 2006)
        level = np.sqrt((faint / shrink).mean())
        shrink = np.interp(means / level, _RICE_MEANS, _RICE_VARIANCES)
    spectrum = (energy / shrink).mean(0)
    slope = spectrum[second].mean() / spectrum[faintest].mean()
    # Only noise has a flat spectrum, so the slope says how much of the energy is noise.
    share = np.clip((_ANATOMY - slope) / (_ANATOMY - 1), _LEAST_SHARE, 1)
    cliffs = tuple(_has_cliff(spectrum.reshape(shape), axis) for axis in range(3))
    level, brightness = float(share * spectrum[faintest].mean()) ** 0.5, float(means.mean())
    if magnitude and brightness < _MAYBE_AIR * level and _is_air(values[flattest]):
        level = brightness / _RICE_MEANS[0]  # which holds however the voxels are correlated
    return _Floor(level, slope, brightness, cliffs)


def _whitened_floor(
    volume: np.ndarray, spacing: np.ndarray, brighter_than: float, magnitude: bool
) -> _Floor:
    """Interpolation makes neighbours share their noise, so that it reads too low. Every n-th voxel
    has independent noise of the true size, so each n is tried until the spectrum is flat."""
    floor = _floor(_blocks(volume, brighter_than), magnitude)
    axes = np.array(floor.cliffs) & (np.array(volume.shape) >= _SHORTEST_AXIS)
    if floor.slope < _WHITE or not axes.any():
        return floor
    for step in _UPSAMPLINGS:
        sparse = volume[tuple(slice(None, None, step if cliff else 1) for cliff in axes)]
        white = _floor(_blocks(sparse, brighter_than), magnitude)
        # Outside air, what looks like interpolated noise may be the tissue's own grain.
        in_air = abs(white.brightness) < _SURELY_AIR * white.level
        if white.slope < _WHITE and (in_air or spacing[axes].min() < _INTERPOLATED_MM):
            return white
    return floor


def image_noise(volume: np.ndarray, spacing: Sequence[float] | np.ndarray = (1, 1, 1)) -> float:
    """The standard deviation of a voxel's noise; for a magnitude, of each part of the signal."""
    for axis, others in enumerate(((1, 2), (0, 2), (0, 1))):
        if not (filled := volume.any(others)).all():  # blank slices
            volume = volume.compress(filled, axis)
    if not volume.size:
        return 0.0
    sizes, magnitude = np.asarray(spacing), (volume < 0).mean() < 1e-3
    shares = acquired_shares(volume, sizes)

    def floor(brighter_than: float) -> _Floor:
        found = _whitened_floor(volume, sizes, brighter_than, magnitude)
        if (shares == 1).all():
            return found
        # Zero filling tells how many voxels to skip. Both readings can only be too low.
        steps = np.ceil(_FULL_BAND / shares).astype(int)
        blocks = _blocks(volume[:: steps[0], :: steps[1], :: steps[2]], brighter_than)
        return max(found, _floor(blocks, magnitude, shares * steps), key=lambda f: f.level)

    anywhere = floor(-np.inf)
    tissue = tissue_threshold(volume)
    if anywhere.brightness > tissue or anywhere.level > _LOUD * tissue or volume.size < _BLOCKS:
        return anywhere.level
    # Some scanners and most resampling tools leave a background quieter than the head.
    inside = floor(tissue)
    louder = inside.slope < _WHITE and inside.level > _LOUDER * anywhere.level
    return inside.level if louder else anywhere.level
