"""Bare arrays, in memory or in .npy files."""

from pathlib import Path
from typing import Any

import attrs
import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.formats.layout import Axes, arrange
from mpflow.scans.formats.partitions import has_all_partitions, to_slices
from mpflow.scans.formats.samples import as_kspace, survey
from mpflow.scans.formats.wrapping import unwrap, wrapped_axes
from mpflow.scans.types import KSpace


def kspace_of(stored: Any, axes: Axes, name: str, mask: np.ndarray | None = None) -> KSpace:
    samples = arrange(stored, axes, name)
    notes = unwrap([samples], wrapped_axes(samples, slab="partitions" in axes))
    if "partitions" in axes:
        if not has_all_partitions(samples):
            raise MpflowError(
                f"{name}: this 3-D k-space is undersampled along its partitions. Name its fully "
                "sampled axis (the readout) 'partitions' in --layout, and slices will lie along it"
            )
        samples = to_slices(samples)
    return attrs.evolve(as_kspace(samples, name, mask), notes=notes)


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
    notes = (*scan.notes, *unwrap(arrays, wrapped))
    data, *reference = (np.moveaxis(samples, 0, 3) for samples in arrays)
    return attrs.evolve(scan, data=data, calibration=next(iter(reference), None), notes=notes)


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
