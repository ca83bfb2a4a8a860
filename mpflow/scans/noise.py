"""The noise level of an image."""

import numpy as np


def image_noise(volume: np.ndarray) -> float:
    """The standard deviation of the noise, from the finest detail of the measured voxels."""
    detail, gain = np.where(volume == 0, np.nan, volume), 1.0
    for axis in range(3):
        if volume.shape[axis] >= 3:
            detail, gain = np.diff(detail, 2, axis), gain * 6**0.5
    detail = np.abs(detail[np.isfinite(detail)])
    return float(np.median(detail) / 0.6745 / gain) if detail.size else 0.0
