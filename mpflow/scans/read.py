"""A path, nibabel image or array, as an image or k-space. A format's library loads on demand."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, cast

import attrs
import numpy as np
from nibabel.spatialimages import SpatialImage

from mpflow.errors import MpflowError
from mpflow.scans.contrasts import contrast_of
from mpflow.scans.formats.arrays import checked_kspace, kspace_of, map_npy
from mpflow.scans.formats.cfl import read_cfl
from mpflow.scans.formats.layout import array_axes, parse_layout
from mpflow.scans.formats.nifti import from_nibabel, read_nifti
from mpflow.scans.formats.volume import as_image
from mpflow.scans.types import NO_POSITION, Image, KSpace

Source = str | Path | SpatialImage | np.ndarray | Image | KSpace

_IMAGES = (".nii", ".nii.gz", ".mgz", ".mgh", ".img", ".img.gz", ".hdr")
_HDF5 = (".h5", ".hdf5", ".hdf", ".mrd", ".ismrmrd")


class _KSpaceHints(NamedTuple):
    """How to read k-space. None in its place means that only an image will do."""

    layout: str | None
    aux_shape: tuple[int, ...] | None


def _kspace_allowed(hints: _KSpaceHints | None, name: str) -> _KSpaceHints:
    if hints is None:
        raise MpflowError(f"{name}: it is k-space, but an image is needed here")
    return hints


def _read_array(array: np.ndarray, name: str, hints: _KSpaceHints | None) -> Image | KSpace:
    """A complex array is k-space, and a real one is an image."""
    if not np.iscomplexobj(array):
        return attrs.evolve(as_image(array, np.eye(4), name, owned=False), forms=NO_POSITION)
    (layout, aux_shape), shape = _kspace_allowed(hints, name), array.shape
    axes = parse_layout(layout, shape, name) if layout else array_axes(shape, aux_shape, name)
    return kspace_of(array, axes, name)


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


def _read_file(name: str, hints: _KSpaceHints | None) -> Image | KSpace:
    # BART names a pair of files without its suffix.
    path = Path(name) if Path(name).exists() else Path(f"{name}.cfl")
    if not name or not path.exists():
        raise MpflowError(f"{name or repr(name)}: no such file or folder")
    ending = path.name.lower()
    if not path.is_dir() and path.stat().st_size == 0:
        raise MpflowError(f"{name}: the file is empty")
    if ending.endswith(".cfl") or (ending.endswith(".hdr") and path.with_suffix(".cfl").exists()):
        return read_cfl(path, name, _kspace_allowed(hints, name).layout)
    if ending.endswith(_IMAGES):
        return read_nifti(path, name)
    if ending.endswith(".npy"):
        return _read_array(map_npy(path, name), name, hints)
    if ending.endswith(_HDF5):
        from mpflow.scans.formats.hdf5 import read_hdf5

        return read_hdf5(path, name, _kspace_allowed(hints, name).layout)
    from mpflow.scans.formats.dicom import read_dicom
    from mpflow.scans.formats.dicom_folders import is_dicom

    if path.is_dir() or is_dicom(path):
        return read_dicom(path, name)
    raise MpflowError(
        f"{name}: not a format that mpflow reads: NIfTI (.nii, .nii.gz), .mgz, DICOM, "
        "fastMRI or ISMRMRD (.h5, .mrd), BART (.cfl) or .npy"
    )


@np.errstate(all="ignore")  # The readers look for NaN and infinity themselves, and name the file.
def _read(source: Source, hints: _KSpaceHints | None) -> Image | KSpace:
    if isinstance(source, KSpace):
        _kspace_allowed(hints, source.source)
        return checked_kspace(source)
    if isinstance(source, Image):
        return source
    if isinstance(source, np.ndarray):
        return _read_array(np.asarray(np.ma.filled(source, 0)), "the array", hints)
    if not isinstance(source, str | os.PathLike | SpatialImage):
        kind = type(source).__name__
        raise MpflowError(f"a scan is a path, a nibabel image or a NumPy array, not a {kind}")
    if isinstance(source, SpatialImage):
        with _naming(name := source.get_filename() or "the image"):
            scan: Image | KSpace = from_nibabel(source, name)
    else:
        with _naming(name := os.fspath(source)):
            scan = _read_file(name, hints)
    return attrs.evolve(scan, contrast=contrast_of(Path(name)) or scan.contrast)


def read_image(source: Source) -> Image:
    """An image, which may be all zero, as a label map can be."""
    return cast(Image, _read(source, None))


def read_scan(
    source: Source, layout: str | None = None, aux_shape: tuple[int, ...] | None = None
) -> Image | KSpace:
    """An image or k-space. `layout` names the axes of k-space, as in "coils,rows,cols".

    Without it, `aux_shape` decides whether the first of three axes is slices or coils.
    """
    scan = _read(source, _KSpaceHints(layout, aux_shape))
    if isinstance(scan, Image) and not scan.data.any():
        raise MpflowError(f"{scan.source}: it holds no signal: every voxel is zero or NaN")
    return scan
