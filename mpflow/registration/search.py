"""Finding a head that moved far, by Mattes' mutual information in SimpleITK."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from nibabel.affines import from_matvec

from mpflow.registration.pyramid import PyramidLevel, dilated
from mpflow.scans.intensity import TISSUE
from mpflow.scans.resample import blurred

if TYPE_CHECKING:
    from SimpleITK import Image as ItkImage

# These were chosen by trial.
_LEVELS_MM, _OVERSAMPLING = (14, 6), 2.5  # the two resolutions, and each over its voxel size
_SAMPLES, _BINS, _MARGIN_MM = 4000, 24, 5  # the joint histogram's voxels, bins and reach into air
_STEPS, _RELAXATION = 60, 0.7  # the most steps, and the factor that shortens them after a turn
_STEP_DIVISORS = 3, 40  # the resolution over the first step's length, and over the last's
_UNIT_MM = 50  # in this unit, a radian and a unit of shift move the tissue equally far
_APART_MM = 8  # starts that are closer end in the same place
_SMALLER = 0.5  # the guide is the one sampled if it has under this share of the scan's volume


def _itk(data: np.ndarray, affine: np.ndarray) -> "ItkImage":
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(np.ascontiguousarray(data.T))
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    return image


def _descend(
    fixed: PyramidLevel, moving: PyramidLevel, shift: np.ndarray, plane: np.ndarray | None
) -> np.ndarray:
    import SimpleITK as sitk

    axes = np.eye(3) if plane is None else plane
    frame = np.linalg.inv(from_matvec(axes * _UNIT_MM, fixed.points.mean(0)))
    motion = sitk.Euler3DTransform()
    motion.SetTranslation((frame[:3, :3] @ shift).tolist())
    for mm in _LEVELS_MM:
        # SimpleITK's own blur fails on an axis of under four voxels.
        voxel = np.full(3, mm / _OVERSAMPLING)
        first, second = (blurred(s.image, s.resolution.clip(mm), voxel) for s in (fixed, moving))
        near_head = dilated(np.abs(first.data) > TISSUE, _MARGIN_MM / first.spacing)
        method = sitk.ImageRegistrationMethod()
        method.SetNumberOfWorkUnits(1)  # sums in one order, so that runs repeat exactly
        method.SetMetricAsMattesMutualInformation(_BINS)
        method.SetMetricFixedMask(_itk(near_head.view(np.uint8), frame @ first.affine))
        method.SetMetricSamplingStrategy(method.REGULAR)
        method.SetMetricSamplingPercentage(min(_SAMPLES / max(near_head.sum(), 1), 1), 1)
        method.MetricUseFixedImageGradientFilterOff()
        method.MetricUseMovingImageGradientFilterOff()
        method.SetInterpolator(sitk.sitkLinear)
        lengths = (mm / parts / _UNIT_MM for parts in _STEP_DIVISORS)
        method.SetOptimizerAsRegularStepGradientDescent(*lengths, _STEPS, _RELAXATION, 1e-10)
        method.SetOptimizerWeights([1.0] * 6 if plane is None else [0, 0, 1, 1, 1, 0])
        method.SetInitialTransform(motion, True)
        try:
            method.Execute(*(_itk(i.data, frame @ i.affine) for i in (first, second)))
        except RuntimeError:  # it slid off the other image; the caller judges where it got to
            break
    found = from_matvec(np.reshape(motion.GetMatrix(), (3, 3)), motion.GetTranslation())
    return np.linalg.solve(frame, found @ frame)


def _shifts(
    fixed: PyramidLevel, moving: PyramidLevel, plane: np.ndarray | None
) -> Iterator[np.ndarray]:
    yield np.zeros(3)
    between = moving.points.mean(0) - fixed.points.mean(0)
    if plane is not None:
        between -= plane[:, 2] * (plane[:, 2] @ between)
    if np.linalg.norm(between) > _APART_MM:
        yield between
    if plane is None and (slab := fixed.plane) is not None:  # a slab needs several depths tried
        yield from (slab[:, 2] * _APART_MM * steps for steps in (1, -1, 2, -2))


def search(scan: PyramidLevel, aux: PyramidLevel, plane: np.ndarray | None) -> Iterator[np.ndarray]:
    """Rough motions to refine. The first search starts from the headers, the rest elsewhere."""
    # The smaller field of view is the one sampled, so that the samples land in the other.
    swapped = abs(np.linalg.det(aux.edges)) < _SMALLER * abs(np.linalg.det(scan.edges))
    fixed, moving = (aux, scan) if swapped else (scan, aux)
    for shift in _shifts(fixed, moving, plane):
        found = _descend(fixed, moving, shift, plane)
        yield np.linalg.inv(found) if swapped else found
