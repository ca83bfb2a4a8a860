"""The frames of one DICOM file, or the reason why it has none."""

from math import prod
from pathlib import Path

import attrs
import numpy as np
import pydicom

from mpflow.errors import MpflowError
from mpflow.scans.formats.dicom_header import (
    DAMAGED,
    PREAMBLE,
    Identity,
    Tags,
    discreetly,
    is_deflated,
    is_dicom,
    read_identity,
    terms,
)
from mpflow.scans.formats.dicom_kinds import (
    echo_time,
    flip_angle,
    image_type,
    inversion_time,
    is_inversion_recovery,
    kind_of,
    repetition_time,
)
from mpflow.scans.limits import check_size

NO_IMAGE = "it is no DICOM image, but a report, a spectrum or a similar object"
_NO_POSITION = "this picture states no position, orientation or pixel spacing"
_SIEMENS_COIL = "SIEMENS MR HEADER", 0x0051100F


@attrs.frozen(eq=False)
class Frame:
    """One slice. Lengths are millimetres, in DICOM's LPS axes, and times are milliseconds."""

    file: Path
    index: int
    identity: Identity
    instance_number: int
    stated_count: int  # of the images in its acquisition, or zero
    size: tuple[int, int]  # columns, rows
    position: np.ndarray
    steps: np.ndarray  # (2, 3): to the next column, and to the next row
    thickness: float | None
    rescale: tuple[float, float]  # slope, intercept
    echo: float
    repetition: float
    types: frozenset[str] = attrs.field(repr=False)
    kind: str  # magnitude, phase and so on
    inverted: bool  # by an inversion pulse
    is_mr: bool
    is_grey: bool
    settings: tuple[int, ...]  # hashes of what may tell two volumes of one series apart


@attrs.frozen(eq=False)
class Stray:
    """A file that gives no slices. It matters only to a series that may have lost them."""

    file: Path
    cause: str
    identity: Identity = attrs.field(factory=Identity)
    size: tuple[int, int] | None = None  # known if only the position is missing
    types: frozenset[str] = attrs.field(default=frozenset(), repr=False)
    frames: tuple[Frame, ...] = ()  # known if only the pixels are missing


def _frame(file: Path, identity: Identity, tags: Tags, index: int) -> Frame | None:
    position = tags.get("ImagePositionPatient", "PlanePosition")
    cosines = tags.get("ImageOrientationPatient", "PlaneOrientation")
    spacing = tags.get("PixelSpacing", "PixelMeasures")
    if position is None or cosines is None or spacing is None:
        return None
    types, thickness = image_type(tags), tags.number("SliceThickness", "PixelMeasures")
    echo, repetition, scaling = echo_time(tags), repetition_time(tags), "PixelValueTransformation"
    settings = echo, inversion_time(tags), flip_angle(tags), repetition
    others = ("EchoNumbers", "SeriesNumber", "ProtocolName", "TriggerTime", "ImageComments")
    labels = (sorted(types), *map(tags.get, others), terms(tags.private(*_SIEMENS_COIL)))
    return Frame(
        file,
        index,
        identity,
        int(tags.number("InstanceNumber")),
        int(tags.number("ImagesInAcquisition")),
        (int(tags.header.Columns), int(tags.header.Rows)),
        np.array(position, float).reshape(3),
        np.array(cosines, float).reshape(2, 3) * np.array(spacing, float)[::-1, None],
        thickness if 0 < thickness < 1000 else None,
        (tags.number("RescaleSlope", scaling) or 1.0, tags.number("RescaleIntercept", scaling)),
        echo,
        repetition,
        types,
        kind_of(types),
        is_inversion_recovery(tags, types),
        tags.get("Modality") in (None, "MR"),
        tags.header.PhotometricInterpretation == "MONOCHROME2",
        tuple(hash(str(value)) for value in (*settings, *labels)),
    )


def _contents(file: Path) -> list[Frame] | Stray:
    with file.open("rb") as stream:
        header = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
        tag_bytes = 8 if header.original_encoding[0] else 12  # with implicit or explicit VR
        pixel_bytes = file.stat().st_size - stream.tell() - tag_bytes
    identity = Identity.of(header)
    if "BitsAllocated" not in header or not (pixel_bytes > 0 or is_deflated(header)):
        stated = identity.storage_class if header else None
        if stated and "Image Storage" not in stated.name:
            return Stray(file, NO_IMAGE, identity)
        return Stray(file, DAMAGED, read_identity(file))
    size, count = (int(header.Columns), int(header.Rows)), int(header.get("NumberOfFrames") or 1)
    check_size((*size, count), str(file))
    placed = len(header.get("PerFrameFunctionalGroupsSequence") or [None])
    found = [_frame(file, identity, Tags(header, index), index) for index in range(placed)]
    frames = [f for f in found if f and np.isfinite([f.position, *f.steps]).all()]
    if len(frames) != count:
        return Stray(file, _NO_POSITION, identity, size, image_type(Tags(header, 0)))
    syntax = header.file_meta.get("TransferSyntaxUID")
    packed = syntax and (syntax.is_compressed or syntax.is_deflated)
    if not packed and pixel_bytes * 8 < prod(size) * count * header.BitsAllocated:
        return Stray(file, DAMAGED, identity, frames=tuple(frames))
    return frames


def read_frames(file: Path) -> list[Frame] | Stray:
    """Empty for a file of another format. One too short to tell may be a failed copy."""
    try:
        with discreetly(file):
            if is_dicom(file):
                return _contents(file)
            too_short = file.stat().st_size < PREAMBLE and not file.read_bytes().strip(b"\0DIC")
            return Stray(file, DAMAGED) if too_short else []
    except MpflowError as error:
        return Stray(file, str(error).removeprefix(f"{file}: "), read_identity(file))
