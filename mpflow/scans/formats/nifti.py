"""NIfTI-1, NIfTI-2 and MGZ, through nibabel."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs
import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.filebasedimages import ImageFileError
from nibabel.openers import ImageOpener
from nibabel.spatialimages import HeaderDataError

from mpflow.errors import MpflowError
from mpflow.scans.formats.sidecar import with_sidecar
from mpflow.scans.formats.volume import as_image, volume_shape
from mpflow.scans.limits import MAX_TEXT
from mpflow.scans.types import Forms, Image

_MILLIMETRES = {1: 1e3, 3: 1e-3}  # NIfTI's codes for metres and microns


def _in_mm(affine: np.ndarray, header: nib.Nifti1Header) -> np.ndarray:
    unit = _MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)
    return np.array([[unit], [unit], [unit], [1]]) * affine


def affine_in_mm(image: Any) -> np.ndarray:
    """nibabel prefers the sform to the qform, but leaves either in the header's unit."""
    affine = image.header.get_best_affine() if image.affine is None else image.affine
    return _in_mm(affine, image.header) if isinstance(image.header, nib.Nifti1Header) else affine


def _forms(header: nib.Nifti1Header, affine: np.ndarray) -> Forms:
    """With neither form, nibabel has guessed an orientation, which may mirror the head."""
    codes = int(header["qform_code"]), int(header["sform_code"])
    if not all(codes):
        return Forms(*codes)
    with suppress(ValueError, HeaderDataError):  # a damaged qform, which the sform overrules
        if np.isfinite(qform := _in_mm(header.get_qform(), header)).all():
            return Forms(*codes, qform @ np.linalg.inv(affine))
    return Forms(0, codes[1])


def _voxels(proxy: ArrayProxy, name: str) -> np.ndarray:
    """Reads on to the end of the file, since only there does gzip compare its checksum."""
    stored = proxy.shape, proxy.dtype, proxy.offset, proxy.slope, proxy.inter
    with ImageOpener(proxy.file_like) as file:
        try:
            wanted = np.complex64 if proxy.dtype.kind == "c" else np.float32
            voxels = np.asarray(ArrayProxy(file.fobj, stored, mmap=False), wanted)
            file.read(MAX_TEXT)
        except (OSError, EOFError) as error:
            raise MpflowError(f"{name}: the file is truncated or damaged") from error
    return voxels


def from_nibabel(image: Any, name: str) -> Image:
    volume_shape(image.shape, image.dataobj.dtype, name)
    if isinstance(image.dataobj, ArrayProxy) and not image.in_memory:
        read = as_image(_voxels(image.dataobj, name), affine_in_mm(image), name)
    else:  # its cache holds any change made through get_fdata()
        cached = isinstance(image.dataobj, ArrayProxy) and image.dataobj.dtype.kind != "c"
        voxels = image.get_fdata(caching="unchanged") if cached else np.asarray(image.dataobj)
        read = as_image(voxels, affine_in_mm(image), name, owned=False)
    if isinstance(image.header, nib.Nifti1Header):
        read = attrs.evolve(read, forms=_forms(image.header, read.affine))
    return with_sidecar(read, Path(file)) if (file := image.get_filename()) else read


def read_nifti(path: Path, name: str) -> Image:
    try:
        image = nib.load(path)
    except ImageFileError as error:
        raise MpflowError(f"{name}: not a NIfTI or MGZ image, or its header is damaged") from error
    if not isinstance(image, nib.Nifti1Pair | nib.MGHImage):
        raise MpflowError(
            f"{name}: it is a {type(image).__name__}, which does not state a volume's "
            "orientation; convert it to NIfTI"
        )
    return from_nibabel(image, name)
