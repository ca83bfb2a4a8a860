"""The files of a folder: which are DICOM, and to which study and series each belongs."""

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import attrs
from pydicom import Dataset, uid
from pydicom.filereader import read_partial
from pydicom.tag import Tag

from mpflow.errors import MpflowError
from mpflow.scans.formats.dicom_header import discreetly, is_deflated
from mpflow.scans.limits import MAX_FILES

PREAMBLE = 132  # bytes, with the letters DICM
_BARE_STARTS = b"\x08\0", b"\x02\0\0\0UL", b"\x02\0\x01\0OB"  # old files lack the preamble
_LAST_IDENTIFIER = Tag("SeriesNumber")


def is_dicom(file: Path) -> bool:
    with file.open("rb") as stream:
        start = stream.read(PREAMBLE)
    return start[128:] == b"DICM" or start.startswith(_BARE_STARTS)


def _hashed(value: Any) -> int | None:
    return hash(str(value)) if value else None


@attrs.frozen
class Identity:
    """Where a file belongs. Names and UIDs are kept as hashes, and are None where unknown."""

    storage_class: uid.UID | None = None
    instance: int | None = None
    patient: int | None = None
    study: int | None = None
    study_time: int | None = None
    series: int | None = None
    number: int = 0  # the series number that the scanner shows

    @property
    def is_index(self) -> bool:
        """Whether the file is a DICOMDIR."""
        return self.storage_class == uid.MediaStorageDirectoryStorage

    @classmethod
    def of(cls, header: Dataset) -> "Identity":
        meta = header.file_meta
        return cls(
            meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID") or None,
            _hashed(meta.get("MediaStorageSOPInstanceUID") or header.get("SOPInstanceUID")),
            _hashed(header.get("PatientID") or header.get("PatientName")),
            _hashed(header.get("StudyInstanceUID")),
            _hashed(f"{header.get('StudyDate') or ''}{header.get('StudyTime') or ''}"),
            _hashed(header.get("SeriesInstanceUID")),
            int(header.get("SeriesNumber") or 0),
        )


def read_identity(file: Path) -> Identity:
    """Reads only the start of the header, so it is quick, and works on most damaged files."""
    with suppress(MpflowError), discreetly(file), file.open("rb") as stream:
        if is_dicom(file):
            header = read_partial(stream, lambda tag, *_: tag > _LAST_IDENTIFIER, force=True)
            whole = stream.read(1) or is_deflated(header)
            if header and not whole:  # The last value may be cut short.
                del header[max(header.keys())]
            if header:
                return Identity.of(header)
    return Identity()


def folder_of(path: Path) -> Path | None:
    """The folder that a path stands for. A DICOMDIR is an index of the folder that it lies in."""
    if path.is_dir():
        return path
    return path.parent if read_identity(path).is_index else None


def entries_of(folder: Path) -> tuple[list[Path], list[Path]]:
    """Its files and its subfolders. Broken links, pipes and devices are neither."""
    with os.scandir(folder) as listing:
        entries = sorted(islice(listing, MAX_FILES + 1), key=lambda entry: entry.name)
    files = [folder / entry.name for entry in entries if entry.is_file()]
    return files, [folder / entry.name for entry in entries if entry.is_dir()]


def list_files(folder: Path, name: str, nested: bool = True) -> list[Path]:
    """A subfolder that cannot be opened is listed as a file, so that it gets reported."""
    files, waiting = entries_of(folder)
    seen = {folder.resolve(), *folder.resolve().parents}  # Links may lead in a circle.
    while nested and waiting and len(files) + len(seen) <= MAX_FILES:
        if (real := (current := waiting.pop(0)).resolve()) not in seen:
            seen.add(real)
            try:
                more, below = entries_of(current)
            except PermissionError:
                more, below = [current], []
            files += more
            waiting += below
    if len(files) > MAX_FILES or (nested and waiting):
        raise MpflowError(f"{name}: its folder holds over {MAX_FILES:,} files; pass one series")
    return files
