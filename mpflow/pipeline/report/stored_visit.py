"""A saved visit, read back with its inputs, which its stored transforms put in place."""

from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes

from mpflow.errors import MpflowError
from mpflow.pipeline.report.verdict import Record, guides_of
from mpflow.pipeline.report.visit_page import render_visit_page
from mpflow.pipeline.visit.result import RECORD, VisitResult, earlier_files
from mpflow.pipeline.visit.series import Series, load_series
from mpflow.recipe import read_sidecar
from mpflow.scans.contrasts import suffix_of
from mpflow.scans.intensity import spread_over, tissue_threshold
from mpflow.scans.read import read_image
from mpflow.scans.types import Image

_POINTS = 20_000  # voxels of a stack that are compared with its result
# The least correlation over the tissue. The stacks of a real visit reached 0.90 to 0.98.
_ALIKE = 0.7


def find_record(result: Path) -> Path | None:
    """The record of a visit, from its folder or from one of its images. A cohort prefixes names."""
    folder = result if result.is_dir() else result.parent
    records = sorted(folder.glob(f"*{RECORD}"), key=lambda path: (path.name != RECORD, path))
    if not result.is_dir():
        return next((path for path in records if result in earlier_files(folder, path.name)), None)
    if not records:
        raise MpflowError(f"{folder}: it holds no {RECORD}, so `visit` did not write it")
    return records[0]


def _read_record(path: Path) -> Record:
    try:
        record = read_sidecar(path.read_text("utf-8"))
        if not {"recipe", "grid", "inputs", "contrasts", "files"} <= record.keys():
            raise ValueError("it is not a visit's record")
    except (OSError, ValueError, AttributeError) as error:
        raise MpflowError(f"{path}: it cannot be read: {error}") from error
    return record


def _likeness(stack: Image, result: Image) -> float:
    """The correlation of a stack's tissue with the result, averaged across each thick slice."""
    from scipy import ndimage

    above_air = stack.data - stack.data.min()
    voxels = np.argwhere(above_air > tissue_threshold(above_air))
    voxels = voxels[spread_over(len(voxels), _POINTS)]
    steps = np.outer(np.linspace(-0.4, 0.4, 5), np.eye(3)[stack.spacing.argmax()])
    at = apply_affine(np.linalg.solve(result.affine, stack.affine), voxels[:, None] + steps)
    seen = ndimage.map_coordinates(result.data, np.moveaxis(at, -1, 0), order=1, mode="nearest")
    inside = ((at[:, 2] > -0.5) & (at[:, 2] < np.subtract(result.data.shape, 0.5))).all(1)
    pairs = np.stack([stack.data[tuple(voxels.T)], seen.mean(1)])[:, inside]
    return float(np.corrcoef(pairs)[0, 1]) if inside.any() and np.ptp(pairs, axis=1).all() else 0.0


def _loaded(folder: Path, name: str, label: str, found: Sequence[Series], voxel: float) -> Series:
    named = [attrs.evolve(one, label=label, left_out=None) for one in found if one.name == name]
    if not named:
        raise MpflowError(
            f"{folder}: it was made from {name}, which is not among these files; give the inputs "
            "and any --aux as they were given to `mpflow visit`"
        )
    [one] = load_series(named, voxel)
    if one.left_out:
        raise MpflowError(f"{name}: {one.left_out}")
    return one


def visit_page(record_file: Path, found: Sequence[Series]) -> str:
    """`found` are the series in the visit's inputs and guides."""
    record, folder = _read_record(record_file), record_file.parent
    voxel, contrasts = voxel_sizes(np.array(record["grid"]["affine"]))[0], record["contrasts"]
    stacks = {name for contrast in contrasts.values() for name in contrast["stacks"]}
    # The list of files begins with the images, in the order of the contrasts.
    images = zip(contrasts, record["files"], strict=False)
    volumes = {label: read_image(folder / name) for label, name in images}
    series = {one.name: one.leave_out("the record does not use it") for one in found}
    for entry in (entry for entry in record["inputs"] if not entry["left_out"]):
        name, label = entry["name"], entry["contrast"]
        one = _loaded(folder, name, label, found, voxel)
        series[name] = one = attrs.evolve(one, motion=np.array(entry["transform"]))
        if name in stacks and _likeness(one.placed, volumes[label]) < _ALIKE:
            raise MpflowError(f"{folder}: its {label} was not made from this {name}")
    known = {*contrasts, *(entry["name"] for entry in record["inputs"])}
    others = {
        name: guide["contrast"]
        for contrast in contrasts.values()
        for name, guide in zip(
            contrast["guides"], guides_of(contrast.get("inferred", {})), strict=True
        )
        if name not in known
    }
    aux = [_loaded(folder, name, suffix_of(kind), found, voxel) for name, kind in others.items()]
    return render_visit_page(VisitResult(volumes, {}, tuple(series.values()), record, ()), aux)
