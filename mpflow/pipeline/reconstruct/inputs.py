"""Reading what `reconstruct` is given: one scan or several stacks, and any guides."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from mpflow.errors import MpflowError
from mpflow.pipeline.reconstruct.plan import with_operator
from mpflow.recipe import Recipe
from mpflow.registration.stacks import register_stacks
from mpflow.scans.limits import check_count
from mpflow.scans.read import Source, read_image, read_scan
from mpflow.scans.types import Image, Scan, Stacks

Sources = Source | Sequence[Source]


def listed(items: Any) -> list[Any]:
    """One thing, several or None, as a list."""
    return list(items) if isinstance(items, list | tuple) else [] if items is None else [items]


def _named_for_notes(images: Sequence[Image]) -> list[Image]:
    """Notes are stored, and a folder can name a patient. So a file's name is used, or a number."""
    names = [Path(image.source).name for image in images]
    return [
        attrs.evolve(image, source=name)
        if Path(image.source).is_file() and names.count(name) == 1
        else attrs.evolve(image, source=f"scan {number}")
        for number, (image, name) in enumerate(zip(images, names, strict=True), 1)
    ]


def _as_stacks(images: list[Image], recipe: Recipe, contrast: str | None) -> Scan:
    for image in images:
        if not image.positioned:
            raise MpflowError(f"{image.source}: it has no position, so it cannot join other stacks")
    named = sorted({image.contrast for image in images if image.contrast})
    if named[1:] and not contrast:
        raise MpflowError(
            f"{images[0].source}: the scans are of several contrasts, {' and '.join(named)}; "
            "pass a guide with --aux, or use `mpflow visit`"
        )
    _, own = with_operator(recipe, Stacks(tuple(images), (np.eye(4),) * len(images)))
    motions, causes = register_stacks(_named_for_notes(images), own.register)
    kept = tuple(images[index] for index in motions)
    notes = [f"left out {cause}" for cause in causes.values()]
    first = attrs.evolve(kept[0], notes=(*kept[0].notes, *notes))
    return Stacks((first, *kept[1:]), tuple(motions.values())) if kept[1:] else first


def read_inputs(
    scan: Sources, aux: Sources | None, recipe: Recipe, contrast: str | None = None
) -> tuple[Scan, list[Image]]:
    """The scan and the guides. Several stacks are registered, less any that does not fit."""
    scans, others = listed(scan), listed(aux)
    check_count(len(scans), "scans")
    check_count(len(others), "guides", 0)
    guides = [read_image(source) for source in others]
    if len(scans) == 1:
        return read_scan(scans[0], recipe.layout, guides[0].data.shape if guides else None), guides
    return _as_stacks(list(map(read_image, scans)), recipe, contrast), guides
