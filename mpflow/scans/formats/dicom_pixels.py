"""The stored values of one DICOM file."""

import tempfile
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid

from mpflow.scans.formats.dicom_header import discreetly

_STORAGE = (
    *("Rows", "Columns", "SamplesPerPixel", "PhotometricInterpretation", "NumberOfFrames"),
    *("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation", "PixelData"),
)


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
    with discreetly(file):
        stored = pydicom.dcmread(file, force=True)
        syntax = stored.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
        pixels = _decompress(stored) if syntax.is_compressed else stored.pixel_array
        return pixels.reshape(int(stored.get("NumberOfFrames") or 1), stored.Rows, stored.Columns)
