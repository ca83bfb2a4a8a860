"""Bare arrays, in memory or in .npy files."""

from pathlib import Path
from typing import Any

import attrs
import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.formats.layout import Axes, arrange
from mpflow.scans.formats.partitions import from_partitions
from mpflow.scans.formats.samples import as_kspace, survey
from mpflow.scans.formats.volume import as_image
from mpflow.scans.formats.wrapping import unwrap, wrapped_axes, wrapping_notes
from mpflow.scans.types import NO_POSITION, Image, KSpace


def kspace_of(stored: Any, axes: Axes, name: str, mask: np.ndarray | None = None) -> KSpace:
    samples = arrange(stored, axes, name)
    wrapped = wrapped_axes(samples, slab="partitions" in axes)
    unwrap(samples, wrapped)
    if "partitions" in axes:
        samples = from_partitions(samples, name)
    return attrs.evolve(as_kspace(samples, name, mask), notes=wrapping_notes(wrapped))


def checked_kspace(scan: KSpace) -> KSpace:
    """A caller's own `KSpace`, checked as a file's samples are. Its arrays are never changed."""
    if scan.data.ndim != 4:
        raise MpflowError(
            f"{scan.source}: its data must be (coils, rows, cols, slices), not {scan.data.shape}"
        )
    arrays = [np.moveaxis(a, 3, 0) for a in (scan.data, scan.calibration) if a is not None]
    for samples in arrays:
        survey(samples, scan.source)
    if not (wrapped := wrapped_axes(arrays[-1], slab=False)):
        return scan
    arrays = [samples.astype(np.complex64) for samples in arrays]
    for samples in arrays:
        unwrap(samples, wrapped)
    data, *reference = (np.moveaxis(samples, 0, 3) for samples in arrays)
    notes = (*scan.notes, *wrapping_notes(wrapped))
    return attrs.evolve(scan, data=data, calibration=next(iter(reference), None), notes=notes)


def array_image(array: np.ndarray, name: str) -> Image:
    return attrs.evolve(as_image(array, np.eye(4), name, owned=False), forms=NO_POSITION)


def map_npy(path: Path, name: str) -> np.ndarray:
    """Mapping the file allocates nothing, checks its length, and cannot unpickle."""
    try:
        array = np.asarray(np.lib.format.open_memmap(path, "r"))
    except ValueError as error:
        cause = "it is truncated, or is not a NumPy array file"
        if "Python objects" in str(error):
            cause = "it holds pickled Python objects, which are never loaded; save a complex array"
        raise MpflowError(f"{name}: {cause}") from error
    if not np.iscomplexobj(array) and array.ndim > 2 and array.shape[-1] == 2:
        raise MpflowError(
            f"{name}: its last axis of 2 looks like real and imaginary parts; "
            "save k-space as a complex array, or an image as NIfTI"
        )
    return array
