"""How much sharper one image is than another, direction by direction."""

from collections.abc import Sequence

import numpy as np

_STEPS = np.indices((3, 3, 3)).reshape(3, -1)[:, 14:] - 1  # to half of a voxel's 26 neighbours
_DIRECTIONS = _STEPS / np.linalg.norm(_STEPS, axis=0)
SHARPER = 1.25  # a smaller ratio of voxel sizes shows nothing new


def _widths(stacks: Sequence[np.ndarray]) -> np.ndarray:
    """Along each direction, the least width of the voxels that have these edges, as columns."""
    return np.min([np.linalg.norm(edges.T @ _DIRECTIONS, axis=0) for edges in stacks], 0)


def blur(stacks: Sequence[np.ndarray]) -> float:
    """The typical width of their voxels in mm, as a geometric mean over the directions."""
    return float(np.exp(np.log(_widths(stacks)).mean()))


def added_sharpness(guide: Sequence[np.ndarray], scan: Sequence[np.ndarray], voxel: float) -> float:
    """The mean log ratio of voxel widths, over the directions in which the guide is sharper.

    Detail that is finer than the result's voxel does not count.
    """
    ratios = _widths(scan) / np.maximum(_widths(guide), voxel)
    return float(np.log(ratios[ratios > SHARPER]).sum() / len(ratios))
