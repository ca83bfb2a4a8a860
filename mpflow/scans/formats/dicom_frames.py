"""The frames of one DICOM file, or the reason why it has none."""

from collections.abc import Iterable
from math import prod
from pathlib import Path

import attrs
import numpy as np
import pydicom

from mpflow.errors import MpflowError
from mpflow.scans.formats.dicom_folders import PREAMBLE, Identity, is_dicom, read_identity
from mpflow.scans.formats.dicom_header import DAMAGED, Tags, discreetly, is_deflated, terms
from mpflow.scans.formats.dicom_kinds import Acquisition, image_type
from mpflow.scans.limits import check_size

NO_IMAGE = "it is no DICOM image, but a report, a spectrum or a similar object"
_NO_POSITION = "this picture states no position, orientation or pixel spacing"
_SIEMENS_COIL = "SIEMENS MR HEADER", 0x0051100F
_LABELS = "EchoNumbers", "SeriesNumber", "ProtocolName", "TriggerTime", "ImageComments"
_GEOMETRY = (
    ("ImagePositionPatient", "PlanePosition"),
    ("ImageOrientationPatient", "PlaneOrientation"),
    ("PixelSpacing", "PixelMeasures"),
)


class Frame:
    """One slice. Lengths are millimetres, in DICOM's LPS axes."""

    def __init__(self, file: Path, identity: Identity, tags: Tags, index: int):
        self.file, self.identity, self.index = file, identity, index
        self.acquisition = scan = Acquisition(tags)
        self.instance_number = int(tags.number("InstanceNumber"))
        self.stated_count = int(tags.number("ImagesInAcquisition"))  # zero if it is not stated
        self.size = int(tags.header.Columns), int(tags.header.Rows)
        position, cosines, spacing = (np.array(tags.get(*tag), float) for tag in _GEOMETRY)
        self.position = position.reshape(3)
        self.steps = cosines.reshape(2, 3) * spacing[::-1, None]  # to the next column and row
        thickness = tags.number("SliceThickness", "PixelMeasures")
        self.thickness = thickness if 0 < thickness < 1000 else None
        self.slope = tags.number("RescaleSlope", "PixelValueTransformation") or 1.0
        self.intercept = tags.number("RescaleIntercept", "PixelValueTransformation")
        self.is_mr = tags.get("Modality") in (None, "MR")
        self.is_grey = tags.header.PhotometricInterpretation == "MONOCHROME2"
        timings = scan.echo, scan.inversion, scan.flip, scan.repetition
        labels = sorted(scan.types), *map(tags.get, _LABELS), terms(tags.private(*_SIEMENS_COIL))
        # These may tell two volumes of one series apart. They are hashed, as text may name people.
        self.settings = tuple(hash(str(value)) for value in (*timings, *labels))

    @property
    def place(self) -> tuple[float, ...]:
        """The position, rounded so that copies compare equal."""
        return tuple(self.position.round(2).tolist())

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(*self.steps)
        return normal / (np.linalg.norm(normal) or 1)


@attrs.frozen(eq=False)
class Stray:
    """A file that gives no slices. It matters only to a series that may have lost them."""

    file: Path
    cause: str
    identity: Identity = attrs.field(factory=Identity)
    size: tuple[int, int] | None = None  # known if only the position is missing
    types: frozenset[str] = attrs.field(default=frozenset(), repr=False)
    frames: tuple[Frame, ...] = ()  # known if only the pixels are missing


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
    frames = []
    for index in range(len(header.get("PerFrameFunctionalGroupsSequence") or [None])):
        tags = Tags(header, index)
        if all(tags.get(*tag) is not None for tag in _GEOMETRY):
            frames.append(Frame(file, identity, tags, index))
    if len(frames) != count or not np.isfinite([[f.position, *f.steps] for f in frames]).all():
        return Stray(file, _NO_POSITION, identity, size, image_type(Tags(header, 0)))
    syntax = header.file_meta.get("TransferSyntaxUID")
    packed = syntax and (syntax.is_compressed or syntax.is_deflated)
    if not packed and pixel_bytes * 8 < prod(size) * count * header.BitsAllocated:
        return Stray(file, DAMAGED, identity, frames=tuple(frames))
    return frames


def _read_frames(file: Path) -> list[Frame] | Stray:
    """Empty for a file of another format. One too short to tell may be a failed copy."""
    try:
        with discreetly(file):
            if is_dicom(file):
                return _contents(file)
            too_short = file.stat().st_size < PREAMBLE and not file.read_bytes().strip(b"\0DIC")
            return Stray(file, DAMAGED) if too_short else []
    except MpflowError as error:
        return Stray(file, str(error).removeprefix(f"{file}: "), read_identity(file))


def read_headers(files: Iterable[Path]) -> tuple[list[Frame], list[Stray]]:
    found = list(map(_read_frames, files))
    frames = [frame for frames in found if isinstance(frames, list) for frame in frames]
    return frames, [stray for stray in found if isinstance(stray, Stray)]
