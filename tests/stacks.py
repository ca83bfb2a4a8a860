"""Stacks of a phantom, simulated with SciPy and so independently of mpflow's operators."""

from functools import cache

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from mpflow.data.phantom import head_phantom

SIDE, THICK, NOISE = 48, 4, 8  # mm, mm, and 1% of bright tissue
GRID = (SIDE,) * 3, from_matvec(np.eye(3), [(1 - SIDE) / 2] * 3)
STILL = np.eye(4)
_CENTRE = np.array([32, 36, 24])  # among the folds, which tell one head from another


@cache
def _head(seed):
    return head_phantom((144, 152, 128), seed=seed)


@cache
def _splines(contrast, seed):
    return ndimage.spline_filter(_head(seed)[contrast].data[64:, 72:, 48:], output="f4")


def rigid(degrees=(0, 0, 0), shift=(0, 0, 0)):
    return from_matvec(Rotation.from_rotvec(degrees, degrees=True).as_matrix(), shift)


def truth(contrast, shape=GRID[0], affine=GRID[1], seed=0):
    """The head at the centres of a grid's voxels."""
    corner = _head(seed)[contrast].affine[:3, 3] + [64, 72, 48] - _CENTRE
    mapping = from_matvec(np.eye(3), -corner) @ affine
    return ndimage.affine_transform(
        _splines(contrast, seed), mapping, 0, tuple(shape), mode="nearest", prefilter=False
    )


def stack(contrast, axis=2, *, tilt=STILL, motion=STILL, thick=THICK, noise=NOISE, seed=0):
    """Slices with a Gaussian profile. `motion` takes the head to where this scan found it."""
    affine, sizes = tilt @ GRID[1], np.where(np.arange(3) == axis, thick, 1.0)
    fine = truth(contrast, GRID[0], np.linalg.solve(motion, affine), seed)
    centres = (np.arange(SIDE // thick) + 0.5) * thick - 0.5
    rows = 0.5 ** (2 * (np.arange(SIDE) - centres[:, None]) / thick) ** 2
    rows = rows / rows.sum(1, keepdims=True) if thick > 1 else np.eye(SIDE)
    data = np.moveaxis(np.tensordot(rows, fine, (1, axis)), 0, axis)
    real, imaginary = np.random.default_rng(axis).normal(0, noise, (2, *data.shape))
    affine = affine @ from_matvec(np.diag(sizes), (sizes - 1) / 2)
    return nib.Nifti1Image(np.hypot(data + real, imaginary).astype("f4"), affine)


def changed(image, change):
    return nib.Nifti1Image(change(image.get_fdata().copy()).astype("f4"), image.affine)


def saved(folder, **images):
    """The folder, with a file for each image."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, image in images.items():
        image.to_filename(folder / f"{name}.nii.gz")
    return folder


def error(image, contrast, gain=1, part=np.s_[4:-4, 4:-4, 4:-4]):
    """The RMS difference from the head, in the phantom's units, away from the image's faces."""
    difference = image.get_fdata() / gain - truth(contrast, image.shape, image.affine)
    return float(np.sqrt(np.mean(difference[part] ** 2)))


def distance(motion, other):
    """In mm, the most by which two motions differ within the field of view."""
    corners = (np.indices((2, 2, 2)).reshape(3, -1).T - 0.5) * SIDE * 0.75
    return np.linalg.norm(apply_affine(np.subtract(motion, other), corners), axis=1).max()
