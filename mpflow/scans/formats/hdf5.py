"""Opening an HDF5 file's datasets without letting it read any other file."""

from math import prod

import h5py

from mpflow.errors import MpflowError
from mpflow.scans.limits import MAX_TEXT


def member(group: h5py.Group, key: str, name: str) -> h5py.Group | h5py.Dataset | None:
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


def dataset(group: h5py.Group, key: str, name: str) -> h5py.Dataset | None:
    found = member(group, key, name)
    return found if isinstance(found, h5py.Dataset) and found.shape is not None else None


def text(stored: h5py.Dataset, name: str) -> bytes:
    if prod(stored.shape) != 1 or stored.dtype.kind not in "OS" or stored.nbytes > MAX_TEXT:
        raise MpflowError(f"{name}: '{stored.name}' is not a text header")
    return bytes(stored[...].item())
