"""The intensity scale that priors work in, and the level that stands for no signal."""

import numpy as np

_SAMPLES = 400_000  # voxels that a quantile is taken from, which saves sorting them all
_ABOVE_AIR = 0.15  # of the 99th percentile; the voxels above it set the intensity scale
TISSUE = 0.15  # of bright tissue; anything darker is taken for air or bone
_CLEARLY_TISSUE = 0.2  # of bright tissue; where noise and zero filling are measured inside the head
_EXTREME = 4  # times the tissue's 95th percentile; brighter voxels are outliers
_RINGING = 0.25  # of the range; truncated k-space undershoots by less, even at a corner
_RARE = 5e-4  # a smaller share of the voxels may be faulty ones


def sample_of(volume: np.ndarray, count: int = _SAMPLES) -> np.ndarray:
    """Roughly this many voxels, from all over."""
    flat = volume.ravel("K")
    # An odd stride does not fall into step with the usual, even row lengths.
    return flat[:: flat.size // count | 1]


def spread_over(count: int, most: int) -> np.ndarray:
    """Some of `count` places. Steps of the golden ratio fall into step with no row length."""
    if count <= most:
        return np.arange(count)
    return (np.arange(most) * (5**0.5 - 1) / 2 % 1 * count).astype(int)


def intensity_scale(volume: np.ndarray) -> float:
    """The 99.5th percentile of the tissue. Percentiles alone, so hot voxels cannot move it."""
    values = np.abs(sample_of(volume))
    if not values.any():
        values = np.abs(volume)
    values = values[values > 0]
    if values.size == 0:
        return 0.0
    tissue = values[values >= _ABOVE_AIR * np.quantile(values, 0.99)]
    usual, bright = np.quantile(tissue, [0.95, 0.995]).astype(tissue.dtype)
    if bright > _EXTREME * usual:  # in a small scan, a few voxels are half a percent
        return float(np.quantile(tissue[tissue <= _EXTREME * usual], 0.995))
    return float(bright)


def tissue_threshold(volume: np.ndarray) -> float:
    """The value above which a voxel is clearly tissue, from a quick look at the volume."""
    return _CLEARLY_TISSUE * intensity_scale(sample_of(volume, 10_000))


def negative_tissue_level(volume: np.ndarray, noise: float) -> float:
    """The level of tissue far below zero, as fluid is in real inversion recovery, or else 0."""
    values = sample_of(volume)
    bright = max(np.quantile(values, 0.99), 0)
    deep = values[(values < -5 * noise - _RINGING * bright) & (values > -_EXTREME * bright)]
    return float(np.quantile(deep, 0.25)) if deep.size > _RARE * values.size else 0.0


def background_level(volume: np.ndarray, noise: float) -> float:
    """The offset that a scan was saved with, as by z-scoring. 0 where its background is dark.

    Where much tissue is negative, this is the level of that tissue.
    """
    values = sample_of(volume, _SAMPLES // 4)
    dark, bright = np.quantile(values, [0.01, 0.99])
    span = bright - dark
    darkest = values[np.abs(values - dark) <= 4 * noise + 0.01 * span]
    if not darkest.size:
        return 0.0
    level = float(np.quantile(darkest, 0.5, method="lower"))
    if level < -noise - 0.12 * span:  # deeper than ringing goes
        return level
    # Dark tissue is above zero too, so a shallower or a positive level must be plainly air.
    # Air covers two opposite faces of the volume; flat tissue does so only in places.
    faces = (volume.take([0, -1], axis) for axis in range(3) if volume.shape[axis] > 2)
    around = any((np.abs(f - level) <= 3 * noise + 0.01 * span).mean() >= 0.97 for f in faces)
    air = around and darkest.size > 0.25 * values.size and noise < 0.04 * span
    return level if air and abs(level) > 3 * noise + 0.02 * span else 0.0
