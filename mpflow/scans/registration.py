"""Rigid, multi-modal registration of the aux to the scan."""

from typing import Any

import attrs
import numpy as np
import SimpleITK as sitk

from mpflow.scans.types import Image, Shape


@attrs.frozen(eq=False)
class Aligned:
    """The aux on the result's grid."""

    data: np.ndarray  # zero where it does not reach
    coverage: np.ndarray  # bool
    findings: dict[str, Any]


def _itk(data: np.ndarray, affine: np.ndarray) -> sitk.Image:
    image = sitk.GetImageFromArray(np.ascontiguousarray(data.T))
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    return image


def align(
    aux: Image, scan: Image, grid: tuple[Shape, np.ndarray] | None = None, register: bool = True
) -> Aligned:
    """The aux moved onto `scan` and resampled, once, on `grid` (by default the scan's own)."""
    shape, affine = grid or (scan.data.shape, scan.affine)
    if aux.data.shape == shape and np.allclose(aux.affine, affine, atol=1e-3):
        return Aligned(aux.data, np.ones(shape, bool), {})
    fixed, moving = _itk(scan.data, scan.affine), _itk(aux.data, aux.affine)
    motion = sitk.Euler3DTransform(
        fixed.TransformContinuousIndexToPhysicalPoint([n / 2 for n in fixed.GetSize()])
    )
    if register:
        method = sitk.ImageRegistrationMethod()
        method.SetMetricAsMattesMutualInformation(48)
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentagePerLevel([0.1, 0.02], 1)
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(
            1.0, 0.02, 80, gradientMagnitudeTolerance=1e-8
        )
        method.SetOptimizerScalesFromPhysicalShift()
        method.SetShrinkFactorsPerLevel([3, 1])
        method.SetSmoothingSigmasPerLevel([2, 0])
        method.SetInitialTransform(motion, True)
        method.Execute(fixed, moving)
    moved = sitk.Resample(
        moving,
        _itk(np.zeros(shape, np.uint8), affine),
        motion,
        sitk.sitkBSpline,
        float("nan"),
        sitk.sitkFloat32,
    )
    data = sitk.GetArrayFromImage(moved).T
    return Aligned(np.nan_to_num(data), np.isfinite(data), {"motion": motion.GetParameters()})
