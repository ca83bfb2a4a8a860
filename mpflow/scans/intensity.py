"""The intensity scale that priors work in."""

import numpy as np

_SAMPLES = 400_000


def intensity_scale(volume: np.ndarray) -> float:
    """The 99.5th percentile of the tissue. Percentiles alone, so hot voxels cannot move it."""
    flat = volume.ravel("K")
    # An odd stride does not fall into step with the usual, even row lengths.
    values = np.abs(flat[:: flat.size // _SAMPLES | 1])
    if not values.any():
        values = np.abs(flat)
    values = values[values > 0]
    if values.size == 0:
        return 0.0
    tissue = values[values >= 0.15 * np.quantile(values, 0.99)]
    return float(np.quantile(tissue, 0.995))
