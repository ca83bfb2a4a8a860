"""fastMRI's HDF5 layout: `kspace`, and optionally `mask` and `ismrmrd_header`."""

import attrs
import h5py
import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.formats.arrays import kspace_of
from mpflow.scans.formats.encoding import Encoding
from mpflow.scans.formats.grid import on_recon_grid
from mpflow.scans.formats.layout import Axes, parse_layout, usual_axes
from mpflow.scans.limits import MAX_COILS, check_size
from mpflow.scans.types import KSpace

# The `acquisition` attribute of the brain files. One with contrast agent is not a plain T1.
_CONTRASTS = {"AXT1": "t1", "AXT1PRE": "t1", "AXT2": "t2", "AXFLAIR": "flair"}


@attrs.frozen(eq=False)
class _Pairs:
    """A dataset whose last axis alternates real and imaginary parts, read as complex."""

    stored: h5py.Dataset

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.stored.shape[:-1], self.stored.shape[-1] // 2)

    def __getitem__(self, index: int) -> np.ndarray:
        return np.ascontiguousarray(self.stored[index], np.float32).view(np.complex64)


def _complex(
    stored: h5py.Dataset, name: str, layout: str | None
) -> tuple[h5py.Dataset | _Pairs, Axes]:
    shape = stored.shape
    if stored.dtype.kind == "c":
        return stored, parse_layout(layout, shape, name) if layout else usual_axes(shape, name)
    if stored.dtype.kind in "fi" and len(shape) > 2 and shape[-1] % 2 == 0:
        pairs = _Pairs(stored)
        if shape[-1] == 2 and not layout:
            return pairs, (*usual_axes(shape[:-1], name), None)
        # Calgary-Campinas keeps the coils last, which shows as too long a second axis for coils.
        if shape[-1] == 2 or (len(shape) == 4 and shape[1] > MAX_COILS):
            return pairs, parse_layout(layout or "slices,rows,cols,coils", pairs.shape, name)
    raise MpflowError(
        f"{name}: its 'kspace' holds {stored.dtype}, but must be complex, "
        "or have a last axis of 2 for the real and imaginary parts"
    )


def _mask(stored: h5py.Dataset, name: str) -> np.ndarray:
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


def read_fastmri(
    stored: h5py.Dataset,
    mask: h5py.Dataset | None,
    encoding: Encoding | None,
    name: str,
    layout: str | None,
) -> KSpace:
    samples, axes = _complex(stored, name, layout)
    scan = kspace_of(samples, axes, name, None if mask is None else _mask(mask, name))
    label = stored.file.attrs.get("acquisition")
    label = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    scan = attrs.evolve(scan, contrast=_CONTRASTS.get(label))
    if encoding is None:
        return scan
    encoding = _as_stored(encoding, scan.data.shape[1:3], name)
    return on_recon_grid(scan, encoding, encoding.slice_spacing)
