"""Writes small DICOM series for the tests."""

import numpy as np
import pydicom
from pydicom import uid

VOLUME = np.random.default_rng(0).integers(1, 1000, (20, 16, 6), np.int16)
ALL = range(6)


def private(creator, tag, vr, value):
    return [(tag >> 16 << 16 | tag >> 8 & 0xFF, "LO", creator), (tag, vr, value)]


def dataset(extra=(), **values):
    made = pydicom.Dataset()
    made.update(values)
    for element in extra:
        made.add_new(*element)
    return made


def _write(path, pixels, syntax=uid.ExplicitVRLittleEndian, **values):
    number = values.get("SeriesNumber", 5)
    usual = {"SOPClassUID": uid.MRImageStorage, "Modality": "MR", "SeriesNumber": number}
    usual |= {"PatientID": "Secret", "StudyInstanceUID": "1.2.3", "SeriesDescription": "Secret"}
    usual |= {"SeriesInstanceUID": f"1.2.3.{number}", "ImageType": ["ORIGINAL", "PRIMARY", "OTHER"]}
    usual |= {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "PixelSpacing": [2, 2]}
    save(path, dataset(**usual | {"SliceThickness": 4} | values), pixels, syntax)


def save(path, file, pixels, syntax):
    file.set_pixel_data(np.ascontiguousarray(pixels.T), "MONOCHROME2", 16)
    if syntax.is_compressed:
        file.compress(syntax)
    else:
        file.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(parents=True, exist_ok=True)
    file.save_as(path, enforce_file_format=True)


def write_slices(folder, slices=ALL, data=VOLUME, prefix="IM", first_number=1, **values):
    """Classic files of a T2-weighted scan, unless `values` say otherwise."""
    for z in slices:
        usual = {"ImagePositionPatient": [0, 0, 4 * z], "InstanceNumber": first_number + z}
        usual |= {"EchoTime": 90, "RepetitionTime": 4000}
        _write(folder / f"{prefix}{z}", data[..., z], **usual | values)
    return folder


def enhanced(path, volumes, macros, **values):
    """One file that holds the volumes. The frames of each get that volume's `macros`."""

    def group(z, extra=(), **named):
        named["PlanePosition"] = {"ImagePositionPatient": [0, 0, 4 * z]}
        return dataset(extra, **{f"{k}Sequence": [dataset(**v)] for k, v in named.items()})

    values["PerFrameFunctionalGroupsSequence"] = [group(z, **own) for own in macros for z in ALL]
    _write(path, np.concatenate(volumes, 2), SOPClassUID=uid.EnhancedMRImageStorage, **values)
    return path
