"""Reading the training scans of some datasets into memory."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mpflow.data.bids import Visit, find_visits, stated_thick, training_files
from mpflow.data.folders import label_maps
from mpflow.data.register import find_motions, moved_onto
from mpflow.data.synthetic import synthetic_scans
from mpflow.data.training_scan import (
    SHARP_MM,
    TrainingScan,
    head_box,
    scaled,
    sharp_normals,
)
from mpflow.errors import MpflowError
from mpflow.protocols import Progress, silent
from mpflow.scans.read import read_image
from mpflow.scans.resample import upright

__all__ = ["TrainingScan", "load_scans"]


def _scans_of(
    visit: Visit, folder: int, contrasts: Sequence[str], registered: bool
) -> Iterator[TrainingScan]:
    paths = training_files(visit, contrasts)
    images = {name: upright(read_image(path)) for name, path in paths.items()}
    normals = {
        name: sharp_normals(images[name], stated_thick(visit, paths[name])) for name in paths
    }
    if not any(normals.values()):
        return
    # The rest are registered to the sharpest. Among equals, a T1 and a T2 match others best.
    ranked = sorted(images, key=lambda name: (-len(normals[name]), name not in ("t1", "t2")))
    motions = find_motions({name: images[name] for name in ranked}, registered)
    volumes = {name: scaled(image.data) for name, image in images.items()}
    for name, image in images.items():
        if not normals[name]:
            continue
        box, tissue = head_box(volumes[name])
        others = {}
        for other in (other for other in images if other != name):
            if motions[other] is motions[name]:  # they share a grid, and are trusted
                others[other] = volumes[other][box].clone()
            else:
                affine = motions[other] @ np.linalg.solve(motions[name], image.affine)
                others[other] = scaled(moved_onto(images[other], affine, box))
        volume, spacing = volumes[name][box].clone(), tuple(image.spacing)
        sharp = {other: normals[other] for other in others}
        yield TrainingScan(
            visit.subject, folder, name, volume, others, spacing, normals[name], tissue, sharp
        )


def load_scans(
    folders: Sequence[Path],
    contrasts: Sequence[str],
    exclude: Sequence[str] = (),
    progress: Progress = silent,
    registered: bool = True,
) -> list[TrainingScan]:
    """Every scan with a sharp plane. `registered` trusts contrasts that share a grid."""
    heads: list[tuple[str, Iterator[TrainingScan]]] = []  # none is read until its turn
    for index, folder in enumerate(folders):
        if maps := label_maps(folder):
            heads += [(name, synthetic_scans(name, maps[name], index, contrasts)) for name in maps]
        else:
            visits = find_visits(folder)
            heads += [(v.subject, _scans_of(v, index, contrasts, registered)) for v in visits]
    wanted = [head for subject, head in heads if subject not in exclude]
    scans: list[TrainingScan] = []
    for done, head in enumerate(wanted, 1):
        scans += head
        progress("reading scans", done, len(wanted))
    if not scans:
        raise MpflowError(
            f"{', '.join(map(str, folders))}: no scan of {', '.join(contrasts)} has a plane with "
            f"pixels of {SHARP_MM} mm or less"
        )
    return scans
