"""How large a head is beside an adult human's, for which registration's distances are set."""

import numpy as np

from mpflow.scans.intensity import intensity_scale
from mpflow.scans.types import Image

# The lengths are rough sizes of real heads. The rest were chosen by trial.
_ADULT_MM = 175  # from front to back: between a brain's length and a head's
_ADULT_RANGE_MM = (135, 400)  # from a small brain without its skull to a head with its neck
_ADULT_VOXEL_MM, _FINEST_HUMAN_VOXEL_MM = 1.0, 0.35  # as the side of a cube of the same volume
_SAMPLES = 40  # voxels that are looked at along each axis
_UNBLURRED_TISSUE = 0.25  # of bright tissue; higher than in the pyramid, which blurs noise away
_OCCUPIED = 0.1  # of the fullest slice's tissue; a slice with less holds only noise or ghosts
_FLATTEST_HEAD = 0.35  # height over length; a mouse's brain has about 0.4, and a slab has less


class _Extent:
    """What one image shows of a head."""

    def __init__(self, image: Image):
        strides = np.maximum(np.array(image.data.shape) // _SAMPLES, 1)
        samples = np.abs(image.data[tuple(slice(None, None, stride) for stride in strides)])
        tissue = samples >= _UNBLURRED_TISSUE * intensity_scale(samples)
        areas = [tissue.sum(others) for others in ((1, 2), (0, 2), (0, 1))]
        occupied = [area >= _OCCUPIED * area.max() for area in areas]
        lengths = np.array([slices.sum() for slices in occupied]) * strides * image.spacing
        self.length = float(lengths.max())  # mm of tissue along the axis that has the most
        self.flat = lengths.min() < _FLATTEST_HEAD * lengths.max()
        # Air lies at both ends of two axes. The neck may leave by the third.
        self.in_air = sum(not (slices[0] or slices[-1]) for slices in occupied) >= 2


def relative_head_size(*images: Image) -> float:
    """1 for an adult human, about 0.6 for a newborn and 0.1 for a mouse.

    An image of the whole head tells its size. A slab or a crop does not, so there the voxels
    decide: it is part of an adult unless they are finer than an adult's would be.
    """
    extents = [_Extent(image) for image in images]
    length = max(extent.length for extent in extents)
    if _ADULT_RANGE_MM[0] <= length <= _ADULT_RANGE_MM[1]:
        return 1.0
    if any(extent.in_air and not extent.flat for extent in extents):
        return length / _ADULT_MM
    voxel = min(float(np.cbrt(image.spacing.prod())) for image in images)
    if voxel < _FINEST_HUMAN_VOXEL_MM or any(extent.in_air for extent in extents):
        return min(max(length / _ADULT_MM, voxel / _ADULT_VOXEL_MM), 1.0)
    return 1.0
