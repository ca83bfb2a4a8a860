"""Finding a visit's series in files and folders, and reading those that are of use."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import attrs
import numpy as np
from nibabel.affines import apply_affine

from mpflow.errors import MpflowError, unknown
from mpflow.pipeline.visit.labels import label_of_file, other_purpose, parse_label, with_agent
from mpflow.scans.intensity import TISSUE, intensity_scale, spread_over
from mpflow.scans.limits import check_count
from mpflow.scans.read import read_image
from mpflow.scans.resample import coarsened
from mpflow.scans.types import Image

_IMAGES = (".nii", ".nii.gz", ".mgz")
_FEWEST_SLICES = 4  # localisers take up to three in each plane
_SAMPLE = 20_000  # voxels
_UNKNOWN = "its contrast is not known; to use it, add --contrast {}=T2w or another BIDS suffix"


@attrs.frozen(eq=False)
class Series:
    """One input of a visit."""

    name: str  # unique in the visit, and safe in a file name
    files: tuple[Path, ...]
    label: str | None  # its contrast, as its result is named: "T2w" or "ce-gad_T1w"
    read: Callable[[], Image]
    left_out: str | None = None  # the reason, if it is
    image: Image = None  # type: ignore[assignment]  # once read, with no voxel finer than the result's
    voxel: tuple[float, ...] = ()  # in mm, as it was stored
    motion: np.ndarray = attrs.Factory(lambda: np.eye(4))  # from the result's mm to its own

    def is_called(self, text: str | Path) -> bool:
        path = Path(text)
        if str(text) in (self.name, *(file.name for file in self.files[:1])):
            return True
        return path.is_file() and any(map(path.samefile, filter(Path.exists, self.files)))

    def without_folders(self, text: str) -> str:
        """Reasons and notes are stored, and a folder can name a patient."""
        paths = {path for file in self.files for path in (file, file.resolve())}
        folders = {f"{folder}{os.sep}" for path in paths for folder in path.parents if folder.name}
        known = "|".join(map(re.escape, sorted(folders, key=len, reverse=True)))
        below = f"([^:;]*{re.escape(os.sep)})?"
        return re.sub(rf"(?<![\w.])({known}){below}", "", text) if known else text

    def leave_out(self, cause: object) -> "Series":
        reason = self.without_folders(str(cause).removeprefix(f"{self.name}: "))
        return attrs.evolve(self, left_out=reason)

    @property
    def placed(self) -> Image:
        """Its image, with the affine that puts it in the result's space."""
        return attrs.evolve(self.image, affine=np.linalg.solve(self.motion, self.image.affine))

    def tissue_within(self, *fields: tuple[Sequence[int], np.ndarray]) -> int:
        """How much of a sample of its tissue lies in all these fields of view: (shape, affine)."""
        data = self.image.data
        voxels = np.stack(np.unravel_index(spread_over(data.size, _SAMPLE), data.shape), 1)
        voxels = voxels[np.abs(data[tuple(voxels.T)]) > TISSUE * intensity_scale(data)]
        for shape, affine in fields:
            there = apply_affine(np.linalg.solve(affine, self.placed.affine), voxels) + 0.5
            voxels = voxels[((there >= 0) & (there <= shape)).all(1)]
        return len(voxels)


def _of_file(path: Path) -> Series:
    name = re.sub(r"[^\w.+-]", "_", re.sub(r"(\.nii)?\.\w+$", "", path.name), flags=re.ASCII)
    return Series(
        name, (path,), label_of_file(path), partial(read_image, path), other_purpose(path)
    )


def _images_in(folder: Path) -> list[Path]:
    files = (path for path in sorted(folder.iterdir()) if not path.name.startswith("."))
    return [path for path in files if path.name.lower().endswith(_IMAGES)]


def _of_folder(folder: Path) -> Iterator[Series]:
    patterns = "anat", "ses-*/anat", "sub-*/anat", "sub-*/ses-*/anat"
    anat = [found for pattern in patterns for found in sorted(folder.glob(pattern))]
    if anat[1:]:
        raise MpflowError(
            f"{folder}: it holds {len(anat)} visits; pass one of them, such as {anat[0]}, or use "
            "`mpflow cohort`"
        )
    if images := _images_in(anat[0] if anat else folder):
        yield from map(_of_file, images)
        return
    from mpflow.scans.formats.dicom_study import list_series

    if not (study := list_series(folder)):
        raise MpflowError(f"{folder}: it holds neither NIfTI images nor DICOM series")
    for one in study:
        label = one.contrast and with_agent(parse_label(one.contrast), "gad" * one.enhanced)
        series = Series(one.name, one.files, label, one.read)
        yield series.leave_out(one.skip) if one.skip else series


def find_series(paths: Sequence[Path]) -> list[Series]:
    """In the order given. A file that is named twice counts once."""
    found: dict[object, Series] = {}
    for path in paths:
        if not path.exists():
            raise MpflowError(f"{path}: no such file or folder")
        several = path.is_dir() or path.name.upper() == "DICOMDIR"
        for series in (
            _of_folder(path if path.is_dir() else path.parent) if several else [_of_file(path)]
        ):
            found.setdefault((series.name, *(file.resolve() for file in series.files[:1])), series)
    seen, named = Counter[str](), list[Series]()
    for series in found.values():
        seen[key := series.name.casefold()] += 1
        # Guides and results are both known by name, so another visit's T2w must not pass for ours.
        elsewhere = (one for one in named if one.files[0].parent != series.files[0].parent)
        if any(one.label == series.name for one in elsewhere):
            seen[key] = max(seen[key], 2)
        named.append(attrs.evolve(series, name=series.name + f"+{seen[key]}" * (seen[key] > 1)))
    return named


def pick(series: Sequence[Series], text: str | Path) -> Series:
    """The series that a flag names, by its name or by one of its files."""
    for one in series:
        if one.is_called(text):
            return one
    raise unknown("input", str(text), [one.name for one in series])


def with_contrasts(series: Sequence[Series], contrasts: Mapping[str, str]) -> list[Series]:
    """A stated contrast overrules what a name or a header says, and "none" leaves a series out."""
    stated = {pick(series, name).name: text for name, text in contrasts.items()}
    return [
        one
        if (text := stated.get(one.name)) is None
        else one.leave_out("--contrast says so")
        if text.lower() == "none"
        else attrs.evolve(one, label=parse_label(text), left_out=None)
        for one in series
    ]


def _loaded(series: Series, voxel: float) -> Series:
    try:
        image = attrs.evolve(series.read(), source=series.name)
    except MpflowError as error:
        return series.leave_out(str(error).replace(str(series.files[0]), series.name))
    label = series.label or (image.contrast and parse_label(image.contrast))
    faults = {
        _UNKNOWN.format(series.name): not label,
        "it has no position in its header": not image.positioned,
        "it has too few slices, like a localiser": min(image.data.shape) < _FEWEST_SLICES,
        "it holds no signal": not image.data.any(),
    }
    if fault := next((cause for cause, found in faults.items() if found), None):
        return series.leave_out(fault)
    image = attrs.evolve(image, notes=tuple(map(series.without_folders, image.notes)))
    sizes = tuple(image.spacing.round(3).tolist())
    return attrs.evolve(series, label=label, voxel=sizes, image=coarsened(image, np.full(3, voxel)))


def load_series(series: Sequence[Series], voxel: float) -> list[Series]:
    """Each with its image, or with the reason why it is left out."""

    def may_be_of_use(one: Series) -> bool:  # a lone DICOM file tells its contrast only when read
        return bool(one.label) or not one.files[0].name.lower().endswith(_IMAGES)

    known = [
        one if one.left_out or may_be_of_use(one) else one.leave_out(_UNKNOWN.format(one.name))
        for one in series
    ]
    check_count(sum(not one.left_out for one in known), "stacks in this visit", 0)
    return [one if one.left_out else _loaded(one, voxel) for one in known]
