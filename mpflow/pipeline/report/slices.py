"""Slices through a head, and any image sampled on one of them."""

from collections.abc import Sequence

import attrs
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes

from mpflow.scans.intensity import background_level, tissue_threshold
from mpflow.scans.resample import upright
from mpflow.scans.types import Image

_PLANES = {"Axial": 2, "Coronal": 1, "Sagittal": 0}  # and the axis of RAS that each lies across
_SIDES = "LR", "PA", "IS"
_PIXELS = 320  # at most, along a side; a picture is shown no larger
_SAMPLED = 48  # about how many places along each axis tell where the head lies


@attrs.frozen(eq=False)
class Cut:
    """One slice of a grid, upright, and seen so that the patient's left is on the left."""

    axis: int
    index: int
    points: np.ndarray  # (rows, cols, 3), in mm
    aspect: float  # width over height
    mm: float  # where its centre lies along `axis`

    @property
    def sides(self) -> tuple[str, str, str, str]:
        """The letters for the picture's left, right, bottom and top."""
        across, up = (sides for axis, sides in enumerate(_SIDES) if axis != self.axis)
        return across[0], across[1], up[0], up[1]

    @property
    def position(self) -> str:
        return f"{'xyz'[self.axis]} = {round(self.mm)} mm".replace("-", "−")

    def of(self, image: Image) -> np.ndarray:
        """Interpolated linearly, and NaN beyond the image's field of view."""
        from scipy import ndimage

        at = apply_affine(np.linalg.inv(image.affine), self.points)
        inside = (np.abs(at + 0.5 - np.divide(image.data.shape, 2)) * 2 <= image.data.shape).all(-1)
        values = ndimage.map_coordinates(
            image.data, np.moveaxis(at, -1, 0), np.float32, 1, "nearest"
        )
        return np.where(inside, values, np.nan)


def _cut(shape: Sequence[int], affine: np.ndarray, axis: int, index: int) -> Cut:
    across, up = (other for other in range(3) if other != axis)
    cols, rows = (
        (np.arange(count := min(shape[a], _PIXELS)) + 0.5) * shape[a] / count - 0.5
        for a in (across, up)
    )
    voxels = np.full((len(rows), len(cols), 3), float(index))
    voxels[..., across], voxels[..., up] = cols, rows[::-1, None]
    points, extent = apply_affine(affine, voxels), voxel_sizes(affine) * shape
    return Cut(
        axis, index, points, float(extent[across] / extent[up]), float(points[..., axis].mean())
    )


def cuts_through(image: Image, shares: Sequence[float]) -> dict[str, list[Cut]]:
    """For each plane, the slices that leave these shares of the head behind them."""
    image = upright(image)
    data, affine = image.data, image.affine
    cuts = {}
    for name, axis in _PLANES.items():
        steps = [1 if a == axis else max(n // _SAMPLED, 1) for a, n in enumerate(data.shape)]
        sample = data[tuple(slice(None, None, step) for step in steps)]
        sample = sample - np.float32(background_level(sample, 0))
        tissue = np.moveaxis(sample > tissue_threshold(sample), axis, 0)
        filled = np.cumsum(tissue.sum((1, 2)) + 1e-3)  # so that an empty image has slices too
        indices = np.unique(filled.searchsorted(np.multiply(shares, filled[-1])))
        cuts[name] = [_cut(data.shape, affine, axis, index) for index in indices]
    return cuts
