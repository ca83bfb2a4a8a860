"""Bare arrays, in memory or in .npy files."""

from pathlib import Path
from typing import Any

import attrs
import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.formats.layout import Axes, arrange
from mpflow.scans.formats.partitions import from_partitions
from mpflow.scans.formats.samples import as_kspace
from mpflow.scans.formats.volume import as_image
from mpflow.scans.types import Image, KSpace


def kspace_of(stored: Any, axes: Axes, name: str, mask: np.ndarray | None = None) -> KSpace:
    samples = arrange(stored, axes, name)
    if "partitions" in axes:
        samples = from_partitions(samples, name)
    return as_kspace(samples, name, mask)


def array_image(array: np.ndarray, name: str) -> Image:
    return attrs.evolve(as_image(array, np.eye(4), name, owned=False), positioned=False)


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
