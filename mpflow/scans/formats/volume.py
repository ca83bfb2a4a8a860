"""What every image passes through, whatever its format."""

from collections.abc import Sequence

import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.limits import check_size
from mpflow.scans.types import Image, Shape
from mpflow.text import sizes_text

_VOXEL_RANGE = 1e-2, 1e2  # mm


def volume_shape(shape: Sequence[int], dtype: np.dtype, name: str) -> Shape:
    """The three axes that a header declares. Call it before reading the voxels."""
    if dtype.kind not in "biufc":
        held = "colour (RGB) values" if dtype.names else f"values of type {dtype}"
        raise MpflowError(f"{name}: it holds {held}, not MR intensities")
    check_size(shape, name)
    sizes = list(map(int, shape))
    while len(sizes) > 3 and 1 in sizes[3:]:
        del sizes[sizes.index(1, 3)]
    if len(sizes) > 3:
        raise MpflowError(
            f"{name}: it holds {np.prod(sizes[3:])} volumes, in shape {tuple(sizes)}; "
            "save the one to use in a file of its own"
        )
    if len(sizes) < 2:
        raise MpflowError(f"{name}: its shape is {tuple(sizes)}, but an image has 2 or 3 axes")
    return sizes[0], sizes[1], sizes[2] if len(sizes) == 3 else 1


def check_affine(affine: np.ndarray, name: str) -> None:
    if not np.isfinite(affine).all():
        raise MpflowError(f"{name}: its position or voxel size is not a finite number")
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    if spacing.min() < _VOXEL_RANGE[0] or spacing.max() > _VOXEL_RANGE[1]:
        raise MpflowError(
            f"{name}: its header gives voxels of {sizes_text(spacing)} mm; "
            "correct the header's voxel size or spatial unit"
        )
    if abs(np.linalg.det(affine[:3, :3] / spacing)) < 0.1:
        raise MpflowError(f"{name}: its affine is degenerate: the voxel axes lie in one plane")


def as_image(voxels: np.ndarray, affine: np.ndarray, name: str, owned: bool = True) -> Image:
    """Voxels that are not `owned` are the caller's, and are copied."""
    shape = volume_shape(voxels.shape, voxels.dtype, name)
    check_affine(affine, name)
    if np.iscomplexobj(voxels):
        voxels, owned = np.abs(voxels), True
    with np.errstate(over="ignore", invalid="ignore"):
        data = voxels.astype(np.float32, copy=not (owned and voxels.flags.writeable))
    data[~np.isfinite(data)] = 0
    return Image(data.reshape(shape), affine.astype(np.float64), name)
