"""Slice profiles, as matrices from a fine axis to a coarse one over the same field of view."""

from typing import Literal, get_args

import numpy as np

Profile = Literal["gaussian", "box", "sinc"]
PROFILES: tuple[Profile, ...] = get_args(Profile)


def _offsets(fine: int, coarse: int, shifts: np.ndarray | float) -> np.ndarray:
    """From the centre of each coarse voxel to that of each fine one, in fine voxels."""
    centres = (np.arange(coarse) + shifts + 0.5) * fine / coarse - 0.5
    return np.arange(fine) - centres[:, None]


def profile_matrix(
    fine: int, coarse: int, profile: Profile, width: float = 1.0, shifts: np.ndarray | float = 0.0
) -> np.ndarray:
    """Rows that sum to 1. `width` is the slice thickness over the slice spacing.

    It is a Gaussian's FWHM and a box's length. "sinc" is truncated k-space, which has no width.
    `shifts` moves the centre of each coarse voxel, in slice spacings.
    """
    offsets, thickness = _offsets(fine, coarse, shifts), width * fine / coarse
    if profile == "gaussian":
        squares = offsets**2 - (offsets**2).min(1, keepdims=True)  # no row underflows to zero
        rows = np.exp(-4 * np.log(2) * squares / thickness**2)
        rows[rows < 1e-9] = 0  # denormal floats are slow
    elif profile == "box":
        edges = np.clip([offsets - 0.5, offsets + 0.5], -thickness / 2, thickness / 2)
        rows = edges[1] - edges[0]
    else:
        # The Dirichlet kernel. An even count's Nyquist term is shared between its two signs.
        angle = np.pi * np.where(offsets == 0, 1e-9, offsets) / fine
        rows = np.sin(coarse * angle) / (np.sin(angle) if coarse % 2 else np.tan(angle))
    return rows / rows.sum(1, keepdims=True)


def along(matrix: np.ndarray, volume: np.ndarray, axis: int) -> np.ndarray:
    """The matrix applied to every line of a volume along one axis."""
    lines = np.moveaxis(volume, axis, 1 if axis < 2 else 2)
    matrix = matrix.astype(volume.dtype)
    return np.moveaxis(matrix @ lines, 1, axis) if axis < 2 else lines @ matrix.T


def spline_matrix(fine: int, coarse: int) -> np.ndarray:
    """Cubic spline interpolation from the coarse axis to the fine one, mirrored at the ends."""
    from scipy.ndimage import zoom

    # SciPy's "reflect" is inexact on short axes, so each impulse is joined to its mirror image.
    impulses = np.hstack([np.eye(coarse), np.eye(coarse)[::-1]])
    zoomed = [zoom(line, fine / coarse, mode="grid-wrap", grid_mode=True) for line in impulses]
    matrix = np.stack(zoomed, 1)[:fine]
    return np.where(np.abs(matrix) < 1e-9, 0, matrix)
