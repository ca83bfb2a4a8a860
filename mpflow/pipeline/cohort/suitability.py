"""What a scan's name, sidecars and header say about its fitness as an aux."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from mpflow.data.bids import entities
from mpflow.scans.formats.nifti import affine_in_mm
from mpflow.scans.formats.sidecar import sidecar_files

_NO_AGENT = re.compile(r"|no.*|pre.*|native|plain|false|0|n/?a")
_AGENT = re.compile(r"(?<!pre)(?<!no)(?<!non)(gad|gd|contrast)|post(?!op|er)|^ce$")
_BELOW_HEAD = re.compile(r"spine|spinal|cord|neck|cerv|carotid")
_HEAD = re.compile(r"head|brain")


def _stated(path: Path, names: tuple[str, ...]) -> list[str]:
    """The values of these BIDS entities and sidecar fields, in lower case."""
    fields: dict[str, Any] = {}
    for file in sidecar_files(path):
        with suppress(OSError, ValueError, TypeError):  # the reader names the cause later
            fields.update(json.loads(file.read_bytes()))
    fields |= entities(path)
    return [str(fields[name]).strip().lower() for name in names if name in fields]


def after_contrast_agent(path: Path) -> bool:
    agents = _stated(path, ("ce", "ContrastBolusIngredient", "ContrastBolusAgent"))
    named = any(_AGENT.search(label) for label in _stated(path, ("acq",)))
    return named or not all(_NO_AGENT.fullmatch(agent) for agent in agents)


def below_the_head(path: Path) -> bool:
    labels = _stated(path, ("acq", "voi", "bp", "BodyPart", "BodyPartExamined"))
    return any(_BELOW_HEAD.search(label) and not _HEAD.search(label) for label in labels)


def covered_share(scan: Path, aux: Path) -> float:
    """How much of the scan's middle half, where the brain lies, is in the aux's field of view."""
    try:
        images: list[Any] = [nib.load(path) for path in (scan, aux)]
        own, other = (np.array((*image.shape, 1)[:3]) for image in images)
        points = np.mgrid[0.25:0.75:5j, 0.25:0.75:5j, 0.25:0.75:5j].reshape(3, -1).T * own - 0.5
        to_aux = np.linalg.solve(affine_in_mm(images[1]), affine_in_mm(images[0]))
        voxels = nib.affines.apply_affine(to_aux, points) + 0.5
    except Exception:  # of any type; the reader names the cause when the scan's turn comes
        return 1.0
    return float(((voxels >= 0) & (voxels <= other)).all(axis=1).mean())
