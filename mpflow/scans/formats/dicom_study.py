"""Every series of one DICOM study, listed from the headers, with its contrast and its use."""

from collections.abc import Hashable, Iterator
from pathlib import Path

import attrs
import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.formats.dicom_contrast import after_contrast_agent, contrast
from mpflow.scans.formats.dicom_folders import folder_of, list_files
from mpflow.scans.formats.dicom_frames import Stray, read_headers
from mpflow.scans.formats.dicom_groups import alike, group_by, places, series_of
from mpflow.scans.formats.dicom_header import discreetly
from mpflow.scans.formats.dicom_kinds import FAT, IN_PHASE, OPPOSED_PHASE, WATER
from mpflow.scans.formats.dicom_losses import is_copy, was_slice
from mpflow.scans.formats.dicom_nearby import with_nearby_slices
from mpflow.scans.formats.dicom_purpose import LOCALISER, other_purpose, shows_another_body_part
from mpflow.scans.formats.dicom_volume import Volume, find_volumes
from mpflow.scans.types import Image, Shape

_FEWEST_SLICES = 4  # Localisers take up to three in each plane.
_PARALLEL = 0.9  # the cosine between the normals of slices in about one plane


@attrs.frozen(eq=False)
class Series:
    """One volume of a study, or a group of files that makes none."""

    name: str  # unique in the study and safe in a file name, such as "series-5" or "series-5-2"
    source: str  # how messages name it
    files: tuple[Path, ...]
    contrast: str | None = None
    enhanced: bool = False  # taken after a contrast agent
    shape: Shape = (0, 0, 0)
    affine: np.ndarray | None = None  # None unless the slices form a stack
    skip: str | None = None  # why it is of no use, as a sentence such as "it is a localiser"
    _volume: Volume | None = attrs.field(default=None, repr=False)

    def read(self) -> Image:
        """Damage inside compressed pixels shows only now, as an `MpflowError`."""
        if self._volume is None:
            raise MpflowError(f"{self.source}: {self.skip}")
        return self._volume.read(self.source)


def _check_one_study(volumes: list[Volume], name: str) -> None:
    """Identifiers that change from slice to slice are an anonymiser's, and say nothing."""
    for field, plural in (("patient", "patients"), ("study", "studies")):
        examples = {}
        for volume in volumes:
            values = {getattr(frame.identity, field) for frame in volume.frames}
            if volume.first.is_mr and len(values) == 1 and None not in values:
                examples[values.pop()] = volume.first.file
        if len(examples) > 1:
            one, other, *_ = examples.values()
            raise MpflowError(
                f"{name}: it holds scans of {len(examples)} {plural}, such as {one} and {other}; "
                "pass a folder that holds one study of one patient"
            )


def _why_not_a_scan(volume: Volume) -> str | None:
    """The reasons that the slices' kind and arrangement give."""
    first, scan, count = volume.first, volume.acquisition, len(places(volume.frames))
    if volume.unfit or scan.kind in (FAT, OPPOSED_PHASE):
        return f"it holds {scan.kind} images" if first.is_grey else volume.unfit
    if volume.is_real_part:
        return "it is the real part of a scan that also has a magnitude image"
    planes = [first]
    for other in volume.others:
        planes += [other] * all(abs(other.normal @ p.normal) < _PARALLEL for p in planes)
    if len(planes) >= 3:
        return LOCALISER
    # Volumes that differ only in a label, such as their trigger time, have been split apart.
    twins = sum(alike(first, f) and f.acquisition.echo == scan.echo for f in volume.others)
    if twins > 1 or (len(volume.frames) > count and len(volume.frames) % count == 0):
        return "it is a time series, or another set of repeated volumes"
    return "it has too few slices" if count < _FEWEST_SLICES else None


def _describe(volume: Volume) -> Series:
    files = tuple(dict.fromkeys(frame.file for frame in volume.frames))
    series = Series("", str(volume), files, shape=volume.shape, volume=volume)
    skip = None
    try:
        with discreetly(volume.first.file):
            tags = volume.tags()
            skip = other_purpose(tags) or _why_not_a_scan(volume)
            if not skip and shows_another_body_part(tags):
                skip = "it shows another part of the body"
            agent = after_contrast_agent(tags)
            series = attrs.evolve(series, contrast=contrast(tags), enhanced=agent)
        volume.check(series.source)
        series = attrs.evolve(series, affine=volume.layout(series.source)[1])
    except MpflowError as error:
        skip = skip or str(error).removeprefix(f"{series.source}: ")
    return attrs.evolve(series, skip=skip)


def _without_repeats(listed: dict[Volume, Series]) -> dict[Volume, Series]:
    """Several images can come from one measurement, and only one of them is a scan of its own."""
    usable = [volume for volume, series in listed.items() if not series.skip]

    def measurement(volume: Volume) -> Hashable:
        series, scan = listed[volume], volume.acquisition
        # Some scanners give each Dixon image a series number of its own.
        origin = None if scan.kind in (IN_PHASE, WATER) else series_of(volume.frames)
        where = frozenset(places(volume.frames))
        return origin, where, scan.repetition, series.contrast, series.enhanced

    skips: dict[Volume, str] = {}
    for group in group_by(usable, measurement):
        kept, *rest = sorted(group, key=lambda v: (v.acquisition.kind == WATER, v.acquisition.echo))
        skips |= dict.fromkeys(rest, f"it is another echo or version of {kept.summary}")
    # Anonymisers may mark every series as secondary, so that counts only beside an original.
    if any("ORIGINAL" in volume.acquisition.types for volume in usable):
        derived = [v for v in usable if {"DERIVED", "SECONDARY"} <= v.acquisition.types]
        skips |= dict.fromkeys(derived, "it was computed from another series")
    return {v: attrs.evolve(s, skip=skips.get(v, s.skip)) for v, s in listed.items()}


def _unreadable(strays: list[Stray], volumes: list[Volume]) -> Iterator[tuple[int, Series]]:
    """The files that no volume accounts for, with their series' numbers."""
    left = [stray for stray in strays if not stray.identity.is_index]
    for frames in (volume.frames for volume in volumes):
        left = [stray for stray in left if not (is_copy(stray, frames) or was_slice(stray, frames))]
    for group in group_by(left, lambda stray: (stray.identity.series, stray.cause)):
        first, files = group[0], tuple(stray.file for stray in group)
        label = f"series {first.identity.number}: " if first.identity.series else ""
        yield first.identity.number, Series("", f"{label}{first.file}", files, skip=first.cause)


def list_series(folder: Path) -> list[Series]:
    """The series in a folder and below it, by number. A DICOMDIR stands for its folder."""
    name, root = str(folder), folder_of(folder) if folder.exists() else None
    if root is None:
        raise MpflowError(f"{name}: it is not a folder or a DICOMDIR")
    frames, strays = read_headers(list_files(root, name))
    volumes = find_volumes(frames, strays)
    _check_one_study(volumes, name)
    volumes = with_nearby_slices(volumes, root, nested=True) if volumes else []
    listed = _without_repeats({volume: _describe(volume) for volume in volumes})
    numbered = [(volume.first.identity.number, series) for volume, series in listed.items()]
    numbered += _unreadable(strays, volumes)
    numbered.sort(key=lambda item: (item[0], bool(item[1].skip)))
    return [
        attrs.evolve(series, name=f"series-{number}" + (f"-{part}" if part > 1 else ""))
        for group in group_by(numbered, lambda item: item[0])
        for part, (number, series) in enumerate(group, 1)
    ]
