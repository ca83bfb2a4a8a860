"""Telling the two kinds of HDF5 raw data apart."""

from pathlib import Path

import h5py

from mpflow.errors import MpflowError
from mpflow.scans.formats.fastmri import read_fastmri
from mpflow.scans.formats.hdf5 import dataset
from mpflow.scans.types import KSpace


def read_hdf5(path: Path, name: str, layout: str | None) -> KSpace:
    with h5py.File(path, "r", locking=False) as file:
        if (stored := dataset(file, "kspace", name)) is not None:
            return read_fastmri(file, stored, name, layout)
        raise MpflowError(
            f"{name}: it has no 'kspace' dataset (fastMRI) and no acquisitions (ISMRMRD); "
            f"it holds {', '.join(map(repr, list(file)[:8])) or 'nothing'}"
        )
