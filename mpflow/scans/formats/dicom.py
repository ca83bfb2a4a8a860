"""A DICOM series, from a folder, a DICOMDIR or any one of its files."""

from collections.abc import Callable
from pathlib import Path

import attrs

from mpflow.errors import MpflowError
from mpflow.scans.formats.dicom_folders import folder_of, list_files
from mpflow.scans.formats.dicom_frames import NO_IMAGE, Stray, read_headers
from mpflow.scans.formats.dicom_nearby import with_nearby_slices
from mpflow.scans.formats.dicom_volume import Volume, find_volumes
from mpflow.scans.types import Image

# Where there is a choice, each rule in turn narrows it, unless that would leave nothing.
_PREFERENCES: tuple[Callable[[Volume], bool], ...] = (
    lambda volume: not volume.unfit,
    lambda volume: volume.first.is_mr,
    lambda volume: not volume.acquisition.types & {"LOCALIZER", "PROJECTION IMAGE"},
    lambda volume: len(volume.frames) > 1,
    lambda volume: not volume.is_real_part,
)


def _choose(volumes: list[Volume], strays: list[Stray], name: str, in_one_file: bool) -> Volume:
    if not volumes:
        for stray in strays:
            if in_one_file or (stray.cause != NO_IMAGE and stray.identity.storage_class):
                raise MpflowError(f"{stray.file}: {stray.cause}")
        raise MpflowError(f"{name}: it holds no DICOM image with a position in the patient")
    for prefers in _PREFERENCES:
        volumes = list(filter(prefers, volumes)) or volumes
    if len(volumes) == 1 or volumes[0].unfit:
        return volumes[0]
    fix = "pass a file of the one to use"
    if len({volume.first.file for volume in volumes}) == 1:
        fix = "they share a file, so split it with dcm2niix"
    lines = [f"{name}: it holds {len(volumes)} series; {fix}:", *(f"  {v}" for v in volumes)]
    raise MpflowError("\n".join(lines))


def read_dicom(path: Path, name: str) -> Image:
    folder = folder_of(path)
    nested = folder is not None
    frames, strays = read_headers(list_files(folder or path.parent, name, nested))
    frames.sort(key=lambda frame: frame.file != path)  # Of several copies, the first is kept.
    volumes = find_volumes(frames, strays)
    if not nested:
        volumes = [volume for volume in volumes if any(f.file == path for f in volume.frames)]
        strays = [stray for stray in strays if stray.file == path]
    chosen = _choose(volumes, strays, name, not nested)
    chosen.check(name)  # Searching nearby is slower, and cannot mend these faults.
    [whole] = with_nearby_slices([chosen], folder or path.parent, nested)
    image = whole.read(name)
    if whole.others or len(volumes) > 1:
        note = f"{whole.summary} was read, and the other images were passed over"
        return attrs.evolve(image, notes=(note, *image.notes))
    return image
