"""The files behind a job's inputs, which no output may replace."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from nibabel.spatialimages import SpatialImage

from mpflow.errors import MpflowError
from mpflow.scans.formats.sidecar import sidecar_files
from mpflow.scans.types import Image, KSpace

_PAIRED = (".hdr", ".img", ".cfl")
_NOT_DICOM = (".nii", ".gz", ".mgz", ".mgh", ".npy", ".h5", ".json", ".safetensors", *_PAIRED)


def _named(source: object) -> Iterator[Path]:
    """The paths that a path, an image, an array or an open file still knows of."""
    if isinstance(source, str | os.PathLike):
        yield Path(source)
    elif isinstance(source, Image | KSpace):
        yield from (*_named(source.source), *_named(source.data))
    elif isinstance(source, SpatialImage):
        for holder in source.file_map.values():
            yield from _named(holder.filename or holder.fileobj)
        yield from _named(getattr(source.dataobj, "file_like", source.dataobj))
    elif isinstance(source, np.ndarray):  # it may be a view of a memory-mapped file
        yield from (*_named(getattr(source, "filename", None)), *_named(source.base))
    elif isinstance(name := getattr(source, "name", None), str):
        yield Path(name)


def _read_with(path: Path) -> Iterator[Path]:
    """A file, the other half of its pair, and its BIDS sidecars."""
    yield path
    plain = Path(str(path).removesuffix(".gz"))
    if plain.suffix.lower() in _PAIRED or not os.path.lexists(path):  # BART omits the suffix
        stem = plain.with_suffix("") if plain.suffix.lower() in _PAIRED else path
        for suffix in (*_PAIRED, *map(str.upper, _PAIRED)):
            yield from (Path(f"{stem}{suffix}"), Path(f"{stem}{suffix}.gz"))
    if os.path.isfile(path):  # noqa: PTH113 (pathlib raises on a name that is too long)
        yield from sidecar_files(path)


def input_files(sources: Iterable[object]) -> tuple[Path, ...]:
    """The files and folders that exist, by their real paths, which outlast a change of folder."""
    paths = (path for source in sources for named in _named(source) for path in _read_with(named))
    return tuple(dict.fromkeys(p.resolve() for p in paths if os.path.exists(p)))  # noqa: PTH110


def _in_a_series(output: Path, inputs: Iterable[Path]) -> bool:
    """A series is read from a folder, or from around one file, so any DICOM file may be in it."""
    if all(path.suffix.lower() in _NOT_DICOM and path.is_file() for path in inputs):
        return False
    from mpflow.scans.formats.dicom_folders import is_dicom

    return is_dicom(output)


def check_not_input(output: Path, inputs: tuple[Path, ...]) -> None:
    if output.is_file() and (any(map(output.samefile, inputs)) or _in_a_series(output, inputs)):
        raise MpflowError(f"{output}: the output is one of the inputs; choose another name")
