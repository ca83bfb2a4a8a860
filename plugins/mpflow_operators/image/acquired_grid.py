"""A zero-filled scan, taken back to the voxels that the scanner acquired.

There its noise is white again, and no data step takes the empty band for a measurement of zero.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from mpflow.toolkit import acquired_shares, dct_matrix
from mpflow_operators.image.profiles.matrices import along, profile_matrix

# From the sizes of a fine axis and a coarse one, to the matrix that keeps the coarse one's band.
Truncation = Callable[[int, int], np.ndarray]
_periodic: Truncation = partial(profile_matrix, profile="sinc")


def _mirrored(fine: int, coarse: int) -> np.ndarray:
    """Truncation that does not wrap around, for a scan whose outer slices were discarded."""
    return (coarse / fine) ** 0.5 * dct_matrix(coarse).T @ dct_matrix(fine)[:coarse]


def undo_zero_filling(
    volume: np.ndarray, spacing: np.ndarray, axes: Iterable[int]
) -> tuple[np.ndarray, dict[int, Truncation]]:
    """The volume with fewer voxels along those of the axes that were zero-filled, and the
    truncation of k-space that describes each such axis."""
    shares, magnitude, truncations = acquired_shares(volume, spacing), volume.min() >= 0, {}
    for axis in axes:
        saved = volume.shape[axis]
        # An odd count holds both phases of its highest frequency.
        acquired = round(shares[axis] * saved) | 1
        if acquired >= saved:
            continue
        # Whether the scan wraps around shows in which truncation keeps more of it.
        kept = {t: along(t(saved, acquired), volume, axis) for t in (_periodic, _mirrored)}
        energies = {t: np.square(part, dtype=float).sum() for t, part in kept.items()}
        truncations[axis] = max(energies, key=energies.__getitem__)
        volume = np.ascontiguousarray(kept[truncations[axis]])
    return volume.clip(0) if magnitude and truncations else volume, truncations
