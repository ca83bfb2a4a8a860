"""A guide's intensities as the networks expect them: air at zero, and all tissue above it."""

from itertools import product

import attrs
import numpy as np
from scipy import ndimage

from mpflow.scans.intensity import background_level, sample_of
from mpflow.scans.noise import image_noise
from mpflow.scans.types import Image

_RANGE = (1e-4, 0.995)  # the quantiles of the darkest and of bright tissue; outliers lie beyond
_SIGNED = 0.02  # negative values' sum over the positive ones'; ringing gives less, z-scoring 1
_DARK = 0.15  # of the range of values; ringing reaches no deeper below air
_MUCH_AIR = 0.2  # of the voxels; more dark ones than fluid and bone account for
_DARKEST_TISSUE = 0.1  # of the range of values; 0.06 to 0.3 in the T1s of three training patients
_WINDOW = 5  # voxels a side, over which air is told from tissue
_BLANK_SHARE = 0.2  # of the 27 voxels around a zero; the corner of a masked box has 0.3
_CORNERS_IN_AIR = 6  # of eight; the shoulders may fill two
_QUIET = 0.05  # of the range of values; the air of most scans has less noise
_LOUD = 0.15  # of the range of values; only a ratio image, such as MP2RAGE, has air this noisy


def _blanked(data: np.ndarray) -> np.ndarray:
    """Regions of exact zeros. A lone zero is tissue whose value happens to be zero."""
    zeros = data == 0
    return zeros & (ndimage.uniform_filter(zeros.astype(np.float32), 3) > _BLANK_SHARE)


def _is_noise_about_zero(values: np.ndarray, span: float) -> bool:
    """Z-scored tissue can vary about zero too, but it varies much, and smoothly."""
    spread = values.std()
    white = np.diff(values.ravel()).std() > 1.25 * spread  # independent values give √2
    return bool(abs(values.mean()) < spread / 2 and (white or spread < _QUIET * span))


def _roughness(data: np.ndarray) -> np.ndarray:
    """The local power of the finest checkerboard, which noise has and the edges of tissue lack."""
    for axis in np.flatnonzero(np.array(data.shape) >= _WINDOW):
        data = ndimage.correlate1d(data, [1, -2, 1], axis, mode="mirror")
    return ndimage.uniform_filter(data**2, _WINDOW)


def _noisy_air(data: np.ndarray, span: float) -> np.ndarray:
    """Noise about zero that reaches the volume's corners, as in a real-valued or ratio image."""
    boxes = list(product((slice(_WINDOW), slice(-_WINDOW, None)), repeat=3))
    corners = np.array([data[box] for box in boxes])
    in_air = np.array([_is_noise_about_zero(corner, span) for corner in corners])
    if in_air.sum() < _CORNERS_IN_AIR:
        return np.zeros(data.shape, bool)
    noise = corners[in_air].std()
    if noise > _LOUD * span:
        roughness = _roughness(data)
        usual = np.mean([roughness[box] for box in boxes], (1, 2, 3))[in_air].mean()
        like_air, reach = roughness > usual / 2, 3  # the half is crossed at the head's edge
    else:
        like_air, reach = ndimage.uniform_filter(data**2, _WINDOW) < (2 * noise) ** 2, _WINDOW
    regions, _ = ndimage.label(like_air)
    outside = np.isin(regions, [regions[box].max() for box in boxes]) & like_air
    return ndimage.maximum_filter(outside, reach) & (np.abs(data) < 5 * noise)


def _black_level(values: np.ndarray) -> float:
    """The value that stands for no signal."""
    darkest, bright = np.quantile(values, _RANGE, method="lower")
    dark = values[values <= darkest + _DARK * (bright - darkest)]
    levels, counts = np.unique(dark, return_counts=True)
    if counts.max() > dark.size / 3:  # a masked background, at whatever value it was moved to
        return float(levels[counts.argmax()])
    if dark.size > _MUCH_AIR * values.size:  # the noise of a magnitude's air reaches down to zero
        return float(darkest)
    return float(darkest - _DARKEST_TISSUE * (bright - darkest))


def _is_signed(values: np.ndarray) -> bool:
    negative, positive = (values[side].sum(dtype=float) for side in (values < 0, values > 0))
    return bool(-negative > _SIGNED * positive)


def as_guide(image: Image) -> Image:
    """The image with air at zero and tissue above it. A magnitude image is returned as it is.

    This undoes z-scoring and offsets, and lifts the negative tissue of phase-sensitive inversion
    recovery and MP2RAGE. The unit does not matter, since a guide is divided by its bright tissue.
    """
    data, values = image.data, sample_of(image.data)
    darkest, bright = np.quantile(values, _RANGE)
    air = np.zeros(data.shape, bool)
    if _is_signed(values):
        air = _blanked(data) | _noisy_air(data, bright - darkest)
        values = sample_of(data[~air])
        if not _is_signed(values):  # only the noise in the air was negative
            return image
    elif darkest <= _DARK * (bright - darkest) or not background_level(
        data, image_noise(data, image.spacing)
    ):
        return image
    lifted = (data - np.float32(_black_level(values))).clip(0)
    lifted[air] = 0
    return attrs.evolve(image, data=lifted)
