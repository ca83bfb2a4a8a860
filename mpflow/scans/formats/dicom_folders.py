"""The files of a DICOM folder."""

import os
from itertools import islice
from pathlib import Path

from mpflow.errors import MpflowError
from mpflow.scans.formats.dicom_header import read_identity
from mpflow.scans.limits import MAX_FILES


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
