"""Voxel grids."""

from collections.abc import Sequence

import numpy as np


def regrid(affine: np.ndarray, shape: Sequence[int], new_shape: Sequence[int]) -> np.ndarray:
    """The affine of a grid with another number of voxels over the same field of view."""
    ratio = np.divide(shape, new_shape)
    change = np.diag([*ratio, 1.0])
    change[:3, 3] = (ratio - 1) / 2  # the outer edges stay put, not the outer voxels' centres
    return affine @ change


def middle(size: int, kept: int) -> slice:
    """The central part of an axis. Index size // 2 stays the centre."""
    return slice(size // 2 - kept // 2, size // 2 - kept // 2 + kept)


def central(shape: Sequence[int], kept: Sequence[int]) -> tuple[slice, ...]:
    return tuple(map(middle, shape, kept))
