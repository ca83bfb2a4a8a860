"""Writing images."""

from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip

from mpflow.errors import MpflowError
from mpflow.scans.types import Forms, Image, KSpace

_SUFFIXES = (".nii.gz", ".nii")
_SCANNER = Forms()


def companion(image: Path, ending: str) -> Path:
    """A file beside an output image: `ending` takes the place of .nii or .nii.gz."""
    for suffix in _SUFFIXES:
        if image.name.endswith(suffix):
            return image.with_name(image.name.removesuffix(suffix) + ending)
    raise MpflowError(f"{image}: an output image's name ends in .nii.gz or .nii")


def nifti(data: np.ndarray, affine: np.ndarray, forms: Forms) -> nib.Nifti1Image:
    """Where both codes are 0, the header gives the size of the voxels and nothing else."""
    image = nib.Nifti1Image(data.astype(np.float32, copy=False), affine)
    image.header.set_xyzt_units("mm")
    image.set_qform(forms.to_qform @ affine, forms.qform_code)
    image.set_sform(affine, forms.sform_code)
    return image


def write_image(path: Path, data: np.ndarray, affine: np.ndarray, forms: Forms = _SCANNER) -> None:
    plain = nifti(data, affine, forms).to_bytes()
    # zlib would take a second over a volume. With no time stamp, equal images are equal files.
    path.write_bytes(igzip.compress(plain, 1, mtime=0) if path.suffix == ".gz" else plain)


def write_scan(path: Path, scan: Image | KSpace) -> None:
    """An image as NIfTI, or k-space in fastMRI's layout."""
    if isinstance(scan, Image):
        companion(Path(path.name), "")  # refuses other formats
        write_image(path, scan.data, scan.affine, scan.forms)
        return
    if path.suffix != ".h5":
        raise MpflowError(f"{path.name}: k-space is written as fastMRI, so its name ends in .h5")
    import h5py

    kspace, mask = np.moveaxis(scan.data, 3, 0), scan.mask[..., 0]
    with h5py.File(path, "w") as file:
        file["kspace"] = kspace[:, 0] if len(scan.data) == 1 else kspace
        file["mask"] = mask[0] if (mask == mask[0]).all() else mask
