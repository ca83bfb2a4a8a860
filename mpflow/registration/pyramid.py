"""Small copies of two images at one resolution, on which they are compared."""

from functools import cached_property

import attrs
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from mpflow.scans.intensity import intensity_scale
from mpflow.scans.resample import blurred, widths_along
from mpflow.scans.types import Image

# These were chosen by trial.
_RESOLUTION_MM = 3.5  # the finest at which two images are compared
_THIN_MM = 24  # a thinner field of view is a slab, which says little of motion across it
_BRIGHTEST = 1.25  # of bright tissue; brighter voxels are clipped to this
_BLURRED_TISSUE = 0.17  # of bright tissue; above the floor that 10% Rician noise leaves
_POINTS, _OUTLINE = 4000, 1.3  # the number of `points`; the outline's depth over the resolution


def dilated(mask: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """A mask dilated by a box that reaches this many voxels along each axis."""
    return ndimage.maximum_filter(mask, 2 * np.round(reach).astype(int) + 1)


def look_up(volume: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """The voxels nearest to (..., 3) indices, and zero outside the volume."""
    points = np.moveaxis(indices, -1, 0)
    return ndimage.map_coordinates(volume, points, order=0, mode="grid-constant")


def _enclosed(mask: np.ndarray, axis: int) -> np.ndarray:
    before = np.logical_or.accumulate(mask, axis)
    return before & np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)


@attrs.frozen(eq=False, slots=False)
class PyramidLevel:
    """A blurred image, with bright tissue near 1."""

    image: Image
    resolution: np.ndarray  # mm along each axis
    scale: float  # what the image was divided by

    @cached_property
    def tissue(self) -> np.ndarray:
        return np.abs(self.image.data) > _BLURRED_TISSUE

    @cached_property
    def points(self) -> np.ndarray:
        """Some thousands of positions in mm, spread evenly over the tissue."""
        flat = np.flatnonzero(self.tissue)
        indices = np.unravel_index(flat[:: len(flat) // _POINTS | 1], self.tissue.shape)
        return apply_affine(self.image.affine, np.stack(indices, 1))

    @cached_property
    def interior(self) -> np.ndarray:
        """The head with its dark parts, but without its outline, which any two heads share."""
        x, y, z = (_enclosed(self.tissue, axis) for axis in range(3))
        reach = np.maximum(_OUTLINE * self.resolution / self.image.spacing, 1)
        return ~dilated(~(x & y | z & (x | y)), reach)

    @property
    def edges(self) -> np.ndarray:
        """The three edges of the field of view in mm, as columns."""
        return self.image.affine[:3, :3] * self.image.data.shape

    @property
    def plane(self) -> np.ndarray | None:
        """For a thin slab: orthonormal columns, two within it and then its normal."""
        lengths = np.linalg.norm(self.edges, axis=0)
        axes, _ = np.linalg.qr(self.edges[:, np.argsort(-lengths)])
        return axes * np.linalg.det(axes) if lengths.min() < _THIN_MM else None

    def indices(self, points: np.ndarray) -> np.ndarray:
        return apply_affine(np.linalg.inv(self.image.affine), points)

    def share_in_view(self, points: np.ndarray) -> float:
        everywhere = np.broadcast_to(True, self.tissue.shape)
        return float(look_up(everywhere, self.indices(points)).mean())

    @cached_property
    def _slopes(self) -> list[np.ndarray]:
        data = self.image.data
        return [
            np.gradient(data, axis=axis) if size > 1 else np.zeros_like(data)
            for axis, size in enumerate(data.shape)
        ]

    def sample(self, points: np.ndarray, volume: np.ndarray | None = None) -> np.ndarray:
        """The image, or another volume on its grid, interpolated linearly at (..., 3) positions."""
        indices = np.moveaxis(self.indices(points), -1, 0)
        volume = self.image.data if volume is None else volume
        return ndimage.map_coordinates(volume, indices, order=1, mode="nearest")

    def gradient(self, points: np.ndarray) -> np.ndarray:
        """Gradients, per mm, at (..., 3) positions."""
        slopes = np.stack([self.sample(points, slope) for slope in self._slopes], -1)
        return slopes @ np.linalg.inv(self.image.affine[:3, :3]).astype(np.float32)


def pyramid_level(image: Image, other: Image) -> PyramidLevel:
    """The image, blurred to the resolution at which it is compared with the other."""
    voxel = np.maximum(image.spacing, widths_along(other.affine[:3, :3], image.affine))
    fields = (widths_along(i.affine[:3, :3] * i.data.shape, image.affine) for i in (image, other))
    # A thin slab cannot be blurred across its slices, so the other image must not be either.
    resolution = np.maximum(voxel, np.minimum(np.minimum(*fields) / 2, _RESOLUTION_MM))
    scale = intensity_scale(image.data) or 1.0
    clipped = attrs.evolve(image, data=image.data.clip(-_BRIGHTEST * scale, _BRIGHTEST * scale))
    small = blurred(clipped, resolution, resolution / 2)
    data = np.ascontiguousarray(small.data, np.float32) / np.float32(scale)
    return PyramidLevel(attrs.evolve(small, data=data), resolution, scale)
