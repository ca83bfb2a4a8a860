"""A DICOM series, from its folder or from any one of its files."""

from collections.abc import Iterable
from itertools import groupby, islice
from pathlib import Path

import attrs
import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.formats.dicom_frames import Frame, is_dicom, read_frames, read_pixels
from mpflow.scans.formats.stack import LPS_TO_RAS, stack
from mpflow.scans.formats.volume import as_image, check_affine
from mpflow.scans.limits import MAX_FILES, check_size
from mpflow.scans.types import Image

Series = list[Frame]


def _belong_together(a: Frame, b: Frame) -> bool:
    """One series UID can cover several echoes, phase images and an embedded localiser."""
    same = (a.series, a.size, a.times[0], a.magnitude) == (
        b.series,
        b.size,
        b.times[0],
        b.magnitude,
    )
    return same and np.allclose(a.steps, b.steps, atol=1e-3)


def _gather(paths: Iterable[Path], name: str) -> list[Series]:
    found = sorted(islice(paths, MAX_FILES + 1))
    if len(found) > MAX_FILES:
        raise MpflowError(f"{name}: its folder holds over {MAX_FILES:,} files; pass one series")
    every: list[Series] = []
    for frame in (
        f for path in found if path.is_file() and is_dicom(path) for f in read_frames(path)
    ):
        home = next((s for s in reversed(every) if _belong_together(s[0], frame)), None)
        if home is None:
            every.append([frame])
        else:
            home.append(frame)
    return every


def _describe(series: Series) -> str:
    first = series[0]
    parts = [f"{first.size[0]} × {first.size[1]} × {len(series)}"]
    parts += [f"{first.thickness:g} mm thick"] if first.thickness else []
    parts += [f"{key} {ms:g} ms" for key, ms in zip(("TE", "TR"), first.times, strict=True) if ms]
    return f"  series {first.number} ({', '.join(parts)}): {first.file}"


def _choose(path: Path, name: str) -> Series:
    if path.is_dir():
        every = _gather(path.rglob("*"), name)
    else:
        every = [s for s in _gather(path.parent.iterdir(), name) if any(f.file == path for f in s)]
    if not every:
        raise MpflowError(f"{name}: it holds no DICOM image with a position in the patient")
    if not (every := [series for series in every if series[0].magnitude]):
        raise MpflowError(f"{name}: it holds phase, real or imaginary images; pass the magnitude")
    if len(every) == 1:
        return every[0]
    fix = "pass a file of the one to use" if path.is_dir() else "split it, as dcm2niix does"
    lines = [_describe(series) for series in sorted(every, key=lambda series: series[0].number)]
    raise MpflowError("\n".join([f"{name}: it holds {len(every)} series; {fix}:", *lines]))


def _in_order(series: Series, name: str) -> tuple[Series, np.ndarray]:
    """The frames from first to last, and the volume's affine."""
    first, affine = series[0], np.eye(4)
    normal = np.cross(*first.steps)
    normal /= np.linalg.norm(normal) or 1
    affine[:3, :3] = np.stack([*first.steps, normal * (first.thickness or 1)], 1)
    check_affine(affine, name)
    if len(series) > 1:
        order, affine[:3, 2] = stack(np.array([frame.position for frame in series]), normal, name)
        series = [series[index] for index in order]
    affine[:3, 3] = series[0].position
    return series, LPS_TO_RAS @ affine


def read_dicom(path: Path, name: str) -> Image:
    """Axes run along columns, rows and slices, as in the stored pictures."""
    series = _choose(path, name)
    if series[0].refusal:
        raise MpflowError(f"{name}: {series[0].refusal}")
    series, affine = _in_order(series, name)
    check_size(shape := (*series[0].size, len(series)), name)
    voxels = np.empty(shape, np.float32, order="F")
    by_file = sorted(enumerate(series), key=lambda placed: placed[1].file)
    for file, frames in groupby(by_file, key=lambda placed: placed[1].file):
        pixels = read_pixels(file)
        for place, frame in frames:
            voxels[..., place] = pixels[frame.index].T * frame.rescale[0] + frame.rescale[1]
    thickness = None, None, series[0].thickness
    return attrs.evolve(as_image(voxels, affine, name), thickness=thickness)
