"""The intensity scale that priors work in, and the level that stands for no signal."""

import numpy as np

# These were chosen by trial.
_SAMPLES, _QUICK_SAMPLES = 400_000, 10_000  # voxels that quantiles are taken from, to save sorting
_ABOVE_AIR = 0.15  # of the 99th percentile; the voxels above it set the intensity scale
TISSUE = 0.15  # of bright tissue; anything darker is taken for air or bone
_CLEARLY_TISSUE = 0.2  # of bright tissue; where noise and zero filling are measured inside the head
_EXTREME = 4  # times the tissue's 95th percentile; brighter voxels are outliers
_RINGING, _NOISE_DIP = 0.25, 5  # ringing dips less than this share of the range; noise, this many σ
_RARE = 5e-4  # a smaller share of the voxels may be faulty ones
_UNDERSHOOT = 0.12  # of the range; a background further below zero is not ringing
# Multiples of the noise and of the range: for the darkest voxels, for air, and for a true offset.
_MARGINS = (4, 0.01), (3, 0.01), (3, 0.02)
_AIR_FACE, _AIR_VOLUME = 0.97, 0.25  # air fills these shares of two faces, and of the volume
_AIR_NOISE = 0.04  # of the range; with more noise, air cannot be told from dark tissue
_AIR_MIDDLE = 0.1  # air had 0 of the middle of phantom heads, and white matter over 0.25 of crops


def sample_of(volume: np.ndarray, count: int = _SAMPLES) -> np.ndarray:
    """Roughly this many voxels, from all over."""
    flat = volume.ravel("K")
    # Rows usually have an even length, so an odd stride avoids favouring any column.
    return flat[:: flat.size // count | 1]


def spread_over(count: int, most: int) -> np.ndarray:
    """Up to `most` indices below `count`. Golden-ratio steps avoid favouring any column."""
    if count <= most:
        return np.arange(count)
    return (np.arange(most) * (5**0.5 - 1) / 2 % 1 * count).astype(int)


def intensity_scale(volume: np.ndarray) -> float:
    """The 99.5th percentile of the tissue. A few very bright voxels cannot move it."""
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
    return _CLEARLY_TISSUE * intensity_scale(sample_of(volume, _QUICK_SAMPLES))


def negative_tissue_level(volume: np.ndarray, noise: float) -> float:
    """The level of tissue far below zero, as fluid is in real inversion recovery, or else 0."""
    values = sample_of(volume)
    bright = max(np.quantile(values, 0.99), 0)
    deepest_dip = -_NOISE_DIP * noise - _RINGING * bright
    deep = values[(values < deepest_dip) & (values > -_EXTREME * bright)]
    return float(np.quantile(deep, 0.25)) if deep.size > _RARE * values.size else 0.0


def background_level(volume: np.ndarray, noise: float) -> float:
    """The offset that a scan was saved with, as by z-scoring. 0 where its background is dark.

    Where much tissue is negative, this is the level of that tissue.
    """
    values = sample_of(volume, _SAMPLES // 4)
    dark, bright = np.quantile(values, [0.01, 0.99])
    span = bright - dark
    nearby, ripple, offset = (sigmas * noise + share * span for sigmas, share in _MARGINS)
    darkest = values[np.abs(values - dark) <= nearby]
    if not darkest.size:
        return 0.0
    level = float(np.quantile(darkest, 0.5, method="lower"))
    if level < -noise - _UNDERSHOOT * span:  # deeper than ringing goes
        return level
    # Dark tissue is above zero too, so a shallower or a positive level must be plainly air.
    # Air covers two opposite faces of the volume; flat tissue does so only in places.
    faces = (volume.take([0, -1], axis) for axis in range(3) if volume.shape[axis] > 2)
    pairs = sum((np.abs(f - level) <= ripple).mean() >= _AIR_FACE for f in faces)
    # White matter can cover one pair of a crop's faces, but then it reaches the middle too.
    middle = sample_of(volume[tuple(slice(n // 4, n - n // 4) for n in volume.shape)])
    around = pairs > 1 or (pairs and (np.abs(middle - level) <= ripple).mean() < _AIR_MIDDLE)
    air = around and darkest.size > _AIR_VOLUME * values.size and noise < _AIR_NOISE * span
    return level if air and abs(level) > offset else 0.0
