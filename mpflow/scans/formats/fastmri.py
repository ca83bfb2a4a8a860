"""fastMRI's HDF5 layout: `kspace`, and optionally `mask` and `ismrmrd_header`."""

import attrs
import h5py
import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.formats.arrays import kspace_of
from mpflow.scans.formats.encoding import Encoding, on_recon_grid, parse_header
from mpflow.scans.formats.hdf5 import dataset, text
from mpflow.scans.formats.layout import parse_layout, usual_axes
from mpflow.scans.limits import check_size
from mpflow.scans.types import KSpace

# The `acquisition` attribute of the brain files. One with contrast agent is not a plain T1.
_CONTRASTS = {"AXT1": "t1", "AXT1PRE": "t1", "AXT2": "t2", "AXFLAIR": "flair"}


def _mask(file: h5py.File, name: str) -> np.ndarray | None:
    if (stored := dataset(file, "mask", name)) is None:
        return None
    check_size(stored.shape or (1,), f"{name} (its mask)")
    if stored.dtype.kind not in "biufc" or not np.isfinite(mask := stored[...]).all():
        raise MpflowError(f"{name}: its mask must hold finite numbers")
    return mask


def _as_stored(encoding: Encoding, shape: tuple[int, ...], name: str) -> Encoding:
    """Tools that remove oversampling often leave the header as it was."""
    size = np.array([*shape, encoding.matrix[2]])
    cropped = size != encoding.matrix
    if (cropped & (size != encoding.recon_matrix)).any():
        raise MpflowError(
            f"{name}: its k-space is {shape[0]} × {shape[1]}, but its header's encodedSpace is "
            f"{encoding.matrix[0]} × {encoding.matrix[1]}"
        )
    field = np.where(cropped, encoding.recon_field, encoding.field)
    return attrs.evolve(encoding, matrix=size, field=field)


def read_fastmri(file: h5py.File, stored: h5py.Dataset, name: str, layout: str | None) -> KSpace:
    if stored.dtype.kind != "c":
        raise MpflowError(f"{name}: its 'kspace' holds {stored.dtype}, but must be complex")
    header = dataset(file, "ismrmrd_header", name)
    encoding = None if header is None else parse_header(text(header, name), name)
    axes = parse_layout(layout, stored.shape, name) if layout else usual_axes(stored.shape, name)
    scan = kspace_of(stored, axes, name, _mask(file, name))
    label = file.attrs.get("acquisition")
    label = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    scan = attrs.evolve(scan, contrast=_CONTRASTS.get(label))
    if encoding is None:
        return scan
    encoding = _as_stored(encoding, scan.data.shape[1:3], name)
    return on_recon_grid(scan, encoding, encoding.recon_field[2] / encoding.recon_matrix[2])
