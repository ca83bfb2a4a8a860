"""Voxel grids."""

from collections.abc import Sequence

import numpy as np


def regrid(affine: np.ndarray, shape: Sequence[int], new_shape: Sequence[int]) -> np.ndarray:
    """The affine of a grid with another number of voxels over the same field of view."""
    ratio = np.divide(shape, new_shape)
    change = np.diag([*ratio, 1.0])
    change[:3, 3] = (ratio - 1) / 2  # the outer edges stay put, not the outer voxels' centres
    return affine @ change
