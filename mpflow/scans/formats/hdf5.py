"""Opening fastMRI or ISMRMRD raw data, without letting HDF5 read any other file."""

from math import prod
from pathlib import Path

import h5py

from mpflow.errors import MpflowError
from mpflow.scans.formats.encoding import Encoding, parse_header
from mpflow.scans.formats.fastmri import read_fastmri
from mpflow.scans.formats.ismrmrd import read_ismrmrd
from mpflow.scans.limits import MAX_TEXT
from mpflow.scans.types import KSpace


def _member(group: h5py.Group, key: str, name: str) -> h5py.Group | h5py.Dataset | None:
    if (link := group.get(key, getlink=True)) is None:
        return None
    # A soft link could lead on through an external one.
    found = group[key] if isinstance(link, h5py.HardLink) else None
    if found is None or (isinstance(found, h5py.Dataset) and (found.is_virtual or found.external)):
        raise MpflowError(
            f"{name}: '{key}' is a link to data kept elsewhere, which is not followed; "
            "store the data in the file itself"
        )
    return found


def _dataset(group: h5py.Group, key: str, name: str) -> h5py.Dataset | None:
    found = _member(group, key, name)
    return found if isinstance(found, h5py.Dataset) and found.shape is not None else None


def _encoding(group: h5py.Group, key: str, name: str) -> Encoding | None:
    if (stored := _dataset(group, key, name)) is None:
        return None
    if prod(stored.shape) != 1 or stored.dtype.kind not in "OS" or stored.nbytes > MAX_TEXT:
        raise MpflowError(f"{name}: '{stored.name}' is not a text header")
    return parse_header(bytes(stored[...].item()), name)


def _acquisitions(file: h5py.File, name: str) -> list[h5py.Dataset]:
    """The readouts of each ISMRMRD group, which its writer may name freely."""
    groups = [found for key in file if isinstance(found := _member(file, key, name), h5py.Group)]
    return [
        table
        for group in groups
        if (table := _dataset(group, "data", name)) is not None
        and {"head", "data"} <= set(table.dtype.names or ())
    ]


def read_hdf5(path: Path, name: str, layout: str | None) -> KSpace:
    if not h5py.is_hdf5(path):
        raise MpflowError(f"{name}: it is not an HDF5 file")
    with h5py.File(path, "r") as file:
        if (stored := _dataset(file, "kspace", name)) is not None:
            encoding = _encoding(file, "ismrmrd_header", name)
            return read_fastmri(stored, _dataset(file, "mask", name), encoding, name, layout)
        if not (found := _acquisitions(file, name)):
            raise MpflowError(
                f"{name}: it has no 'kspace' dataset (fastMRI) and no acquisitions (ISMRMRD); "
                f"it holds {', '.join(map(repr, list(file)[:8])) or 'nothing'}"
            )
        if len(found) > 1:
            raise MpflowError(f"{name}: it holds {len(found)} ISMRMRD datasets; save one apart")
        if (encoding := _encoding(found[0].parent, "xml", name)) is None:
            raise MpflowError(f"{name}: it has no ISMRMRD header that describes its encoding")
        return read_ismrmrd(found[0], encoding, name)
