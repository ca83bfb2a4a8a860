"""The frames of one DICOM file. Only numbers leave here, so no patient identifier can."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pydicom
from pydicom import uid

from mpflow.errors import MpflowError
from mpflow.scans.limits import check_size

_NOT_MAGNITUDE = {"P", "PHASE", "R", "REAL", "I", "IMAGINARY"}
_MR_IMAGES = (uid.MRImageStorage, uid.EnhancedMRImageStorage)
_STORAGE = (
    *("Rows", "Columns", "SamplesPerPixel", "PhotometricInterpretation", "NumberOfFrames"),
    *("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation", "PixelData"),
)


@attrs.frozen(eq=False)
class Frame:
    """One slice. Lengths are millimetres, in DICOM's LPS axes."""

    file: Path
    index: int
    series: int  # a hash of the series' UID
    number: int  # the series number that the scanner shows
    size: tuple[int, int]  # columns, rows
    position: np.ndarray
    steps: np.ndarray  # (2, 3): to the next column, and to the next row
    thickness: float | None
    rescale: tuple[float, float]  # slope, intercept
    times: tuple[float, float]  # echo and repetition, ms
    magnitude: bool
    refusal: str | None  # why it cannot be used, should it be chosen


@contextmanager
def _discreetly(file: Path) -> Iterator[None]:
    """pydicom's warnings and errors quote header values, which may identify a patient."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (MpflowError, MemoryError, PermissionError):
        raise
    except Exception:
        raise MpflowError(f"{file}: this DICOM file is truncated or damaged") from None


def is_dicom(file: Path) -> bool:
    with file.open("rb") as stream:
        start = stream.read(132)
    return start[128:] == b"DICM" or start[:2] == b"\x08\0"  # old files lack the preamble


def _frame(file: Path, header: pydicom.Dataset, index: int) -> Frame | None:
    own = header.get("PerFrameFunctionalGroupsSequence")
    groups = [*([own[index]] if own else []), *header.get("SharedFunctionalGroupsSequence", [])]

    def get(macro: str, key: str, default: Any = None) -> Any:
        """An enhanced file keeps a value with its frame, or shared; a classic one, at the top."""
        places = [*(item for group in groups for item in group.get(f"{macro}Sequence", [])), header]
        return next((p.get(key) for p in places if p.get(key) not in (None, "")), default)

    position = get("PlanePosition", "ImagePositionPatient")
    cosines = get("PlaneOrientation", "ImageOrientationPatient")
    spacing = get("PixelMeasures", "PixelSpacing")
    if position is None or cosines is None or spacing is None:
        return None
    kinds = {*header.get("ImageType", [])[2:4], *get("MRImageFrameType", "FrameType", [])[2:4]}
    component = get("MRImageFrameType", "ComplexImageComponent")
    refusal = None
    if header.PhotometricInterpretation != "MONOCHROME2":
        refusal = "it holds colour or inverted pictures, not MR intensities"
    elif "MOSAIC" in header.get("ImageType", []):
        refusal = "it is a Siemens mosaic; convert it to NIfTI with dcm2niix"
    rescale = (("RescaleSlope", 1), ("RescaleIntercept", 0))
    slope, intercept = (float(get("PixelValueTransformation", *item)) for item in rescale)
    echo = get("MREcho", "EffectiveEchoTime") or header.get("EchoTime") or 0
    thickness = float(get("PixelMeasures", "SliceThickness", 0))
    return Frame(
        file,
        index,
        hash(str(header.get("SeriesInstanceUID"))),
        int(header.get("SeriesNumber") or 0),
        (int(header.Columns), int(header.Rows)),
        np.array(position, float).reshape(3),
        np.array(cosines, float).reshape(2, 3) * np.array(spacing, float)[::-1, None],
        thickness if 0 < thickness < 1000 else None,
        (slope or 1.0, intercept),
        (float(echo), float(get("MRTimingAndRelatedParameters", "RepetitionTime", 0))),
        component == "MAGNITUDE" if component else not kinds & _NOT_MAGNITUDE,
        refusal,
    )


def read_frames(file: Path) -> list[Frame]:
    """Empty for a report, a screen capture or a DICOMDIR."""
    with _discreetly(file):
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        kind = header.file_meta.get("MediaStorageSOPClassUID") or header.SOPClassUID
        count = int(header.get("NumberOfFrames") or 1)
        placed = len(header.get("PerFrameFunctionalGroupsSequence", [None]))
        found = [_frame(file, header, index) for index in range(placed)]
        frames = [frame for frame in found if frame is not None]
        if len(frames) == count:
            check_size((*frames[0].size, count), str(file))
            return frames
        if kind in _MR_IMAGES or len(header) == 0:
            raise MpflowError(
                f"{file}: this MR image states no position, orientation or pixel spacing; "
                "it is truncated, or they were removed"
            )
        return []


def _decompress(stored: pydicom.Dataset) -> np.ndarray:
    """By SimpleITK, from a copy of the pixels alone: it would rescale every frame as the first."""
    import SimpleITK as sitk

    bare = pydicom.Dataset()
    for key in _STORAGE:
        if key in stored:
            bare.add(stored[key])
    bare.SOPClassUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    bare.SOPInstanceUID = uid.generate_uid()
    bare.ensure_file_meta()
    bare.file_meta.TransferSyntaxUID = stored.file_meta.TransferSyntaxUID
    with tempfile.TemporaryDirectory() as folder:
        bare.save_as(copy := Path(folder, "pixels.dcm"), enforce_file_format=True)
        return sitk.GetArrayFromImage(sitk.ReadImage(copy, imageIO="GDCMImageIO"))


def read_pixels(file: Path) -> np.ndarray:
    """The stored values, as (frames, rows, columns)."""
    with _discreetly(file):
        stored = pydicom.dcmread(file, force=True)
        syntax = stored.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
        pixels = _decompress(stored) if syntax.is_compressed else stored.pixel_array
        return pixels.reshape(int(stored.get("NumberOfFrames") or 1), stored.Rows, stored.Columns)
