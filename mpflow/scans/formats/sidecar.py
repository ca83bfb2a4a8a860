"""Slice thickness from BIDS JSON sidecars."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.limits import read_small
from mpflow.scans.types import Image

_COSINES = "ImageOrientationPatientDICOM"
_TOLERANCE = 0.02  # headers round their numbers
_THICKNESS_OVER_SPACING = 0.26, 2.05  # from wide gaps to slices that overlap by half


def sidecar_files(path: Path) -> Iterator[Path]:
    """From the dataset's root down to the image's own, by BIDS's inheritance principle."""
    stem = Path(path.name.removesuffix(".gz")).stem
    *entities, suffix = stem.split("_")
    folders = path.absolute().parents[:4]  # anat, session, subject, root
    roots = (n for n, f in enumerate(folders) if (f / "dataset_description.json").exists())
    own = folders[0] / f"{stem}.json"
    for folder in reversed(folders[: next(roots, -1) + 1]):
        for file in sorted(folder.glob("*.json"), key=lambda file: len(file.name)):
            *wanted, ending = file.stem.split("_")
            if file != own and ending == suffix and set(wanted) <= set(entities):
                yield file
    if own.is_file():
        yield own


def _length(value: Any, key: str, file: Path) -> float:
    with suppress(ValueError):
        if 0 <= (length := float(str(value))) < 1000:
            return length
    raise MpflowError(f"{file}: {key} is {value!r:.40}, but must be millimetres, such as 4.5")


def _fields(file: Path) -> dict[str, Any]:
    try:
        fields = json.loads(read_small(file))
    except ValueError as error:
        raise MpflowError(f"{file}: this sidecar is not valid JSON: {error}") from error
    if not isinstance(fields, dict):
        raise MpflowError(f'{file}: a sidecar is a JSON object, such as {{"SliceThickness": 4.5}}')
    for key in ("SliceThickness", "SpacingBetweenSlices"):
        if key in fields:
            fields[key] = None if fields[key] in (None, "n/a") else _length(fields[key], key, file)
    if cosines := fields.get(_COSINES):
        try:
            fields[_COSINES] = np.array(cosines, float).reshape(2, 3)
        except (TypeError, ValueError) as error:
            raise MpflowError(f"{file}: {_COSINES} must be six numbers") from error
    return fields


def _close(a: Any, b: float) -> Any:
    return np.isclose(a, b, rtol=_TOLERANCE)


def _slice_axis(image: Image, fields: dict[str, Any]) -> int:
    """Geometry comes first: tools that reorient an image leave its sidecar's axis name stale."""
    spacing, cosines = image.spacing, fields.get(_COSINES)
    if isinstance(cosines, np.ndarray):
        normal = np.cross(*cosines) * [-1, -1, 1]  # LPS to RAS
        return int(np.abs(normal @ image.affine[:3, :3] / spacing).argmax())
    # Pixels are usually square, which singles out the slice axis; else it is the coarsest.
    unique = [size for size in spacing if _close(spacing, size).sum() == 1]
    step = fields.get("SpacingBetweenSlices") or max(unique, default=spacing[0])
    fitting = [axis for axis in range(3) if _close(spacing[axis], step)] or [int(spacing.argmax())]
    named = {"i": 0, "j": 1, "k": 2}.get(str(fields.get("SliceEncodingDirection"))[:1], -1)
    return named if named in fitting else fitting[-1]


def _resampled(spacing: np.ndarray, axis: int, fields: dict[str, Any]) -> bool:
    """Whether the image no longer has the slices that its sidecar describes."""
    thickness, step = fields["SliceThickness"], spacing[axis]
    if stated := fields.get("SpacingBetweenSlices"):
        return not _close(step, stated)
    if step > thickness and not _close(step, thickness):
        # A 3-D sequence has no gaps, and nor has a scan with cubic voxels.
        cubic = _close(np.delete(spacing, axis), thickness).all()
        if cubic or fields.get("MRAcquisitionType") == "3D":
            return True
    return not _THICKNESS_OVER_SPACING[0] < thickness / step < _THICKNESS_OVER_SPACING[1]


def with_sidecar(image: Image, path: Path) -> Image:
    """The image with the slice thickness that its sidecars state, if that still applies."""
    fields = {key: value for file in sidecar_files(path) for key, value in _fields(file).items()}
    if not (thickness := fields.get("SliceThickness")):
        return image
    axis = _slice_axis(image, fields)
    if _resampled(image.spacing, axis, fields):
        note = (
            f"the sidecar's slice thickness of {thickness:g} mm is not used: with slices "
            f"{image.spacing[axis]:.3g} mm apart, the image seems to have been resampled"
        )
        return attrs.evolve(image, notes=(*image.notes, note))
    return attrs.evolve(image, thickness=tuple(thickness if a == axis else None for a in range(3)))
