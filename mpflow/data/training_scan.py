"""A training scan in memory, with the other contrasts of its head on its own grid."""

import attrs
import numpy as np
import torch
from torch import Tensor

from mpflow.scans.intensity import intensity_scale
from mpflow.scans.types import Image

SHARP_MM = 1.3  # Coarser voxels are not sharp enough to train on.
_CROP_CENTRE = 0.12  # of bright tissue; training crops are centred on brighter voxels


@attrs.frozen(eq=False)
class TrainingScan:
    """Volumes are fp16, in RAS order, cut to the head, with bright tissue at 1."""

    subject: str
    folder: int  # which of the datasets it came from
    contrast: str
    volume: Tensor
    others: dict[str, Tensor]
    spacing: tuple[float, ...]
    normals: tuple[int, ...]  # the axes whose slices are sharp
    tissue: np.ndarray  # (points, 3): some voxels inside the head
    other_normals: dict[str, tuple[int, ...]] = attrs.Factory(dict)  # `normals` of the others


def sharp_normals(image: Image, stated_thick: bool = False) -> tuple[int, ...]:
    """Thick slices that were interpolated look fine in a header, so participants.tsv may say."""
    fine = image.spacing <= SHARP_MM
    if stated_thick:
        fine[2] = False
    return tuple(axis for axis in range(3) if np.delete(fine, axis).all())


def scaled(volume: np.ndarray) -> Tensor:
    relative = volume / np.float32(intensity_scale(volume) or 1)
    return torch.from_numpy(np.ascontiguousarray(relative)).clamp(0, 4).half()


def head_box(volume: Tensor) -> tuple[tuple[slice, ...], np.ndarray]:
    """The box that holds the head, and some voxels of tissue, counted from its corner."""
    inside = (volume[::2, ::2, ::2] > _CROP_CENTRE).nonzero().numpy() * 2
    low, high = (inside.min(0) - 8).clip(0), np.minimum(inside.max(0) + 9, volume.shape)
    return tuple(map(slice, low, high)), inside[:: len(inside) // 20_000 | 1] - low
