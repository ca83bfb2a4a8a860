"""Carrying a volume from one grid to another.

A `mapping` is a 4 × 4 matrix from the new grid's voxel indices to the volume's.
"""

from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
from nibabel import orientations
from nibabel.affines import apply_affine, from_matvec

from mpflow.scans.geometry import regrid
from mpflow.scans.types import Image, Shape
from mpflow.threads import thread_count

_SAME_PLACE = 0.01  # voxels; headers are stored in single precision
_FINER, _MUCH_FINER = 1.1, 1.5  # ratios of voxel sizes
_SPLINE_REACH = 6  # voxels, beyond which a cubic spline's ringing is below 0.1%
_SLAB = 8  # planes; a fixed number, so that rounding does not depend on the threads


def widths_along(edges: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """How wide a box with these three edges (columns) is along each axis of a grid, in mm."""
    axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return np.linalg.norm(edges.T @ axes, axis=0)


def upright(image: Image) -> Image:
    """The same voxels, with the axes in the order and sense nearest to RAS."""
    turn = orientations.io_orientation(image.affine)
    affine = image.affine @ orientations.inv_ornt_aff(turn, image.data.shape)
    return Image(orientations.apply_orientation(image.data, turn), affine, image.source)


def blurred(image: Image, resolution: np.ndarray, step: np.ndarray) -> Image:
    """The image at a coarser resolution (FWHM) and sample step, both in mm for each axis."""
    data, old = image.data, np.array(image.data.shape)
    new = np.round(old * image.spacing / step).clip(1, old).astype(int)
    extra = (resolution / image.spacing) ** 2 - 1  # the squared FWHM still to add, in voxels
    if flipped := data.flags.f_contiguous:  # products along C-ordered axes need no copy
        data = data.T
    for axis in np.argsort(new / old, kind="stable"):
        if extra[axis] < 0.05 and new[axis] == old[axis]:
            continue
        centres = (np.arange(new[axis]) + 0.5) * old[axis] / new[axis] - 0.5
        squares = (np.arange(old[axis]) - centres[:, None]) ** 2 / max(extra[axis], 0.5)
        rows = np.where(squares < 6, 2 ** (-4 * squares.clip(0, 6)), 0).astype(np.float32)
        rows /= rows.sum(1, keepdims=True)
        along = 2 - axis if flipped else axis
        data = data @ rows.T if along == 2 else _down(rows, data, along)
    return Image(
        data.T if flipped else data, regrid(image.affine, list(old), list(new)), image.source
    )


def coarsened(image: Image, sizes: np.ndarray) -> Image:
    """The image with voxels no finer than these mm, without the frequencies that they cannot hold.

    Truncating its DCT blurs nothing else, and leaves white noise white.
    """
    from scipy import fft

    old = np.array(image.data.shape)
    new = np.where(sizes > _FINER * image.spacing, np.round(old * image.spacing / sizes), old)
    if not (axes := np.flatnonzero(new < old).tolist()):
        return image
    shape = new.clip(1).astype(int)
    spectrum = fft.dctn(image.data, axes=axes, norm="forward")[tuple(map(slice, shape))]
    data = fft.idctn(spectrum, axes=axes, norm="forward")
    centres = (np.arange(m) * n // m + n // m // 2 for m, n in zip(shape, old, strict=True))
    data *= image.data[np.ix_(*centres)] != 0  # what was masked stays so
    data = data.clip(0) if image.data.min() >= 0 else data  # a magnitude stays one
    thickness = tuple(None if axis in axes else mm for axis, mm in enumerate(image.thickness))
    affine = regrid(image.affine, list(old), list(shape))
    return attrs.evolve(image, data=data, affine=affine, thickness=thickness)


def _down(rows: np.ndarray, data: np.ndarray, axis: int) -> np.ndarray:
    return rows @ data if axis == 1 else np.tensordot(rows, data, 1)


def _corners(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.where(np.indices((2, 2, 2)).reshape(3, -1).T, high, low)


def _whole_steps(mapping: np.ndarray, shape: Shape) -> np.ndarray | None:
    """The mapping in integers, where it only flips, crops, pads and reorders axes."""
    whole = np.round(mapping).astype(int)
    drift = apply_affine(mapping - whole, _corners(np.zeros(3), np.array(shape)))
    steps = np.abs(whole[:3, :3])
    reorders = (steps.sum(0) == 1).all() and (steps.sum(1) == 1).all()
    return whole if reorders and np.abs(drift).max() < _SAME_PLACE else None


def _copied(data: np.ndarray, whole: np.ndarray, shape: Shape) -> np.ndarray:
    order = np.abs(whole[:3, :3]).argmax(0)
    data, source, target = data.transpose(order), [], []
    for axis, size in enumerate(shape):
        start, length = whole[order[axis], 3], data.shape[axis]
        if whole[order[axis], axis] < 0:
            data, start = np.flip(data, axis), length - 1 - start
        source.append(slice(*np.clip([start, start + size], 0, length)))
        target.append(slice(*np.clip([-start, length - start], 0, size)))
    result = np.zeros(shape, data.dtype)
    result[tuple(target)] = data[tuple(source)]
    return result


def _interpolate(
    data: np.ndarray, mapping: np.ndarray, result: np.ndarray, order: int, mode: str
) -> np.ndarray:
    """Fill `result`, in slabs that threads share, as SciPy itself uses one core."""
    from scipy import ndimage

    if order > 1:
        data = ndimage.spline_filter(data, order, mode=mode)

    def fill(start: int) -> None:
        part, offset = result[start : start + _SLAB], apply_affine(mapping, (start, 0, 0))
        ndimage.affine_transform(
            data, mapping[:3, :3], offset, part.shape, part, order, mode, prefilter=False
        )

    with ThreadPoolExecutor(thread_count()) as pool:
        list(pool.map(fill, range(0, len(result), _SLAB)))
    return result


def carry_mask(mask: np.ndarray, mapping: np.ndarray, shape: Shape) -> np.ndarray:
    """The nearest voxel of a mask, and False outside its field of view."""
    if (whole := _whole_steps(mapping, shape)) is not None:
        return _copied(mask, whole, shape)
    return _interpolate(mask, mapping, np.empty(shape, mask.dtype), 0, "grid-constant")


def resample(image: Image, affine: np.ndarray, shape: Shape) -> np.ndarray:
    """The image on a grid: copied where voxels coincide, else by cubic splines.

    Values outside its field of view mean nothing; `carry_mask` tells where those are.
    """
    if (whole := _whole_steps(np.linalg.solve(image.affine, affine), shape)) is not None:
        return _copied(image.data, whole, shape)
    from scipy import ndimage

    wanted = widths_along(affine[:3, :3], image.affine)
    if (finer := wanted > _MUCH_FINER * image.spacing).any():  # it would alias
        image = blurred(image, np.where(finer, wanted, image.spacing), image.spacing)
    result, mapping = np.zeros(shape, np.float32), np.linalg.solve(image.affine, affine)
    for box in ndimage.find_objects((image.data != 0).view(np.uint8)):  # splines are slow
        ends = np.array([(s.start - _SPLINE_REACH, s.stop + _SPLINE_REACH) for s in box]).T
        corners = apply_affine(np.linalg.inv(mapping), _corners(*ends))
        low, high = np.clip([corners.min(0), corners.max(0) + 1], 0, shape).astype(int)
        part = result[tuple(map(slice, low, high))]
        _interpolate(image.data, mapping @ from_matvec(np.eye(3), low), part, 3, "reflect")
    return result
