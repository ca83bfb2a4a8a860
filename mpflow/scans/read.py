"""A path, a nibabel image or an array, as a `Scan`. Each format's library loads on demand."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import attrs
import numpy as np
from nibabel.spatialimages import SpatialImage

from mpflow.errors import MpflowError
from mpflow.scans.contrasts import contrast_of
from mpflow.scans.formats.arrays import from_array, map_npy
from mpflow.scans.formats.nifti import from_nibabel, read_nifti
from mpflow.scans.types import Image, KSpace, Scan

Source = str | Path | SpatialImage | np.ndarray | Image | KSpace

_IMAGES = (".nii", ".nii.gz", ".mgz", ".mgh", ".img", ".img.gz", ".hdr")
_HDF5 = (".h5", ".hdf5", ".hdf", ".mrd", ".ismrmrd")


@contextmanager
def _naming(name: str) -> Iterator[None]:
    """On a damaged file, the libraries raise errors of nearly every type."""
    try:
        yield
    except MpflowError:
        raise
    except MemoryError as error:
        raise MpflowError(f"{name}: there is not enough memory to read it") from error
    except (FileNotFoundError, PermissionError) as error:
        other = "" if error.filename in (None, str(Path(name))) else f": {error.filename}"
        raise MpflowError(f"{name}: {error.strerror or error}{other}") from error
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise MpflowError(f"{name}: it cannot be read, and may be damaged: {cause:.200}") from error


def _read_file(name: str, layout: str | None, aux_shape: tuple[int, ...] | None) -> Scan:
    path = Path(name)
    ending = path.name.lower()
    if not path.exists():
        raise MpflowError(f"{name}: no such file or folder")
    if not path.is_file() or path.stat().st_size == 0:
        raise MpflowError(f"{name}: the file is empty")
    if ending.endswith(".npy"):
        return from_array(map_npy(path, name), name, layout, aux_shape)
    if ending.endswith(_HDF5):
        from mpflow.scans.formats.raw import read_hdf5

        return read_hdf5(path, name, layout)
    return read_nifti(path, name)


def _read(source: Source, layout: str | None, aux_shape: tuple[int, ...] | None) -> Scan:
    if isinstance(source, Image | KSpace):
        return source
    if isinstance(source, np.ndarray):
        return from_array(np.asarray(np.ma.filled(source, 0)), "the array", layout, aux_shape)
    if not isinstance(source, str | os.PathLike | SpatialImage):
        kind = type(source).__name__
        raise MpflowError(f"a scan is a path, a nibabel image or a NumPy array, not a {kind}")
    if isinstance(source, SpatialImage):
        with _naming(name := source.get_filename() or "the image"):
            scan: Scan = from_nibabel(source, name)
    else:
        with _naming(name := os.fspath(source)):
            scan = _read_file(name, layout, aux_shape)
    return attrs.evolve(scan, contrast=contrast_of(Path(name)) or scan.contrast)


def read_image(source: Source) -> Image:
    """An image, which may be all zero, as a label map can be."""
    image = _read(source, None, None)
    if not isinstance(image, Image):
        raise MpflowError(f"{image.source}: it is k-space, but an image is needed here")
    return image


def read_scan(
    source: Source, layout: str | None = None, aux_shape: tuple[int, ...] | None = None
) -> Scan:
    """An image or k-space. `layout` names the axes of k-space, as in "coils,rows,cols".

    Without it, `aux_shape` decides whether the first of three axes is slices or coils.
    """
    scan = _read(source, layout, aux_shape)
    if isinstance(scan, Image) and not scan.data.any():
        raise MpflowError(f"{scan.source}: it holds no signal: every voxel is zero or NaN")
    return scan
