"""Telling the two kinds of HDF5 raw data apart."""

from pathlib import Path

import h5py

from mpflow.errors import MpflowError
from mpflow.scans.formats.encoding import parse_header
from mpflow.scans.formats.fastmri import read_fastmri
from mpflow.scans.formats.hdf5 import dataset, member, text
from mpflow.scans.formats.ismrmrd import read_ismrmrd
from mpflow.scans.types import KSpace


def _acquisitions(file: h5py.File, name: str) -> list[tuple[h5py.Dataset, h5py.Dataset | None]]:
    """The readouts and header of each ISMRMRD group, which its writer may name freely."""
    groups = [found for key in file if isinstance(found := member(file, key, name), h5py.Group)]
    return [
        (table, dataset(group, "xml", name))
        for group in groups
        if (table := dataset(group, "data", name)) is not None
        and {"head", "data"} <= set(table.dtype.names or ())
    ]


def read_hdf5(path: Path, name: str, layout: str | None) -> KSpace:
    if not h5py.is_hdf5(path):
        raise MpflowError(f"{name}: it is not an HDF5 file")
    with h5py.File(path, "r") as file:
        if (stored := dataset(file, "kspace", name)) is not None:
            return read_fastmri(file, stored, name, layout)
        if not (found := _acquisitions(file, name)):
            raise MpflowError(
                f"{name}: it has no 'kspace' dataset (fastMRI) and no acquisitions (ISMRMRD); "
                f"it holds {', '.join(map(repr, list(file)[:8])) or 'nothing'}"
            )
        if len(found) > 1:
            raise MpflowError(f"{name}: it holds {len(found)} ISMRMRD datasets; save one apart")
        table, header = found[0]
        if header is None or (encoding := parse_header(text(header, name), name)) is None:
            raise MpflowError(f"{name}: it has no ISMRMRD header that describes its encoding")
        return read_ismrmrd(table, encoding, name)
