"""Training scans in memory, each with the other contrasts of its head on its own grid."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs
import numpy as np
import torch
from nibabel import orientations
from torch import Tensor

from mpflow.data.bids import Visit, find_visits
from mpflow.errors import MpflowError
from mpflow.protocols import Progress, silent
from mpflow.registration.align import align
from mpflow.scans.contrasts import bids_suffix
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.read import read_image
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


def _upright(image: Image) -> Image:
    turn = orientations.io_orientation(image.affine)
    affine = image.affine @ orientations.inv_ornt_aff(turn, image.data.shape)
    return Image(orientations.apply_orientation(image.data, turn), affine, image.source)


def _sharp_normals(image: Image, stated: str | None) -> tuple[int, ...]:
    """Thick slices that were interpolated look fine in a header, so participants.tsv may say."""
    fine = image.spacing <= SHARP_MM
    if stated == "no":
        fine[2] = False
    return tuple(axis for axis in range(3) if np.delete(fine, axis).all())


def _scaled(volume: np.ndarray) -> Tensor:
    scaled = volume / np.float32(intensity_scale(volume) or 1)
    return torch.from_numpy(np.ascontiguousarray(scaled)).clamp(0, 4).half()


def _same_grid(a: Image, b: Image) -> bool:
    return a.data.shape == b.data.shape and np.allclose(a.affine, b.affine, atol=1e-3)


def _scans_of(
    visit: Visit, folder: int, contrasts: Sequence[str], registered: bool
) -> Iterator[TrainingScan]:
    paths = {name: found[0] for name, found in visit.scans.items() if name in contrasts}
    images = {name: _upright(read_image(path)) for name, path in paths.items()}
    volumes = {name: _scaled(image.data) for name, image in images.items()}
    for name, image in images.items():
        stated = visit.facts.get(f"{bids_suffix(paths[name])}_isotropic")
        if not (normals := _sharp_normals(image, stated)):
            continue
        inside = (volumes[name][::2, ::2, ::2] > _CROP_CENTRE).nonzero().numpy() * 2
        corner = (inside.min(0) - 8).clip(0)
        box = tuple(map(slice, corner, inside.max(0) + 9))
        others = {}
        for other in (other for other in images if other != name):
            aligned = registered and _same_grid(images[other], image)
            moved = volumes[other] if aligned else _scaled(align(images[other], image).data)
            others[other] = moved[box].clone()
        tissue = inside[:: len(inside) // 20_000 | 1] - corner
        volume, spacing = volumes[name][box].clone(), tuple(image.spacing)
        yield TrainingScan(visit.subject, folder, name, volume, others, spacing, normals, tissue)


def load_scans(
    folders: Sequence[Path],
    contrasts: Sequence[str],
    exclude: Sequence[str] = (),
    progress: Progress = silent,
    registered: bool = True,
) -> list[TrainingScan]:
    """Every scan with a sharp plane. `registered` trusts contrasts that share a grid."""
    visits = [
        (visit, index)
        for index, folder in enumerate(folders)
        for visit in find_visits(folder)
        if visit.subject not in exclude
    ]
    scans: list[TrainingScan] = []
    for done, (visit, index) in enumerate(visits, 1):
        scans += _scans_of(visit, index, contrasts, registered)
        progress("reading scans", done, len(visits))
    if not scans:
        raise MpflowError(
            f"{', '.join(map(str, folders))}: no scan of {', '.join(contrasts)} has a plane with "
            f"pixels of {SHARP_MM} mm or less"
        )
    return scans
