"""Thick slices and coarse pixels."""

from typing import Literal

import attrs
import numpy as np
import torch
from attrs.validators import and_, deep_iterable, ge, gt, le, optional

from mpflow.errors import MpflowError
from mpflow.protocols import Measured
from mpflow.scans.geometry import regrid
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.limits import check_size
from mpflow.scans.noise import image_noise
from mpflow.scans.types import Image, Scan, Shape
from mpflow_operators.profiles import Profile, profile_matrix
from mpflow_operators.separable import Separable

_COARSE = 1.25  # an axis is refined when its voxels are more than this many times the target


@attrs.frozen
class SuperResolution:
    """Voxels larger than the result's, along any axes, over the same field of view."""

    factors: tuple[float, float, float] | None = attrs.field(
        default=None, validator=optional(deep_iterable(and_(ge(1), le(64))))
    )
    """How many times coarser the scan is along each axis. By default, from its voxel sizes."""
    voxel: float = attrs.field(default=1.0, validator=gt(0))
    """The size in mm that coarse axes are refined to, where `factors` is not given."""
    profile: Literal["auto", "gaussian", "box", "sinc"] = "auto"
    """The slice profile. "sinc" is truncated k-space. "auto" reads it from the scan."""
    width: float | None = attrs.field(default=None, validator=optional(and_(gt(0), le(8))))
    """Slice thickness over slice spacing. By default from the header, or else 1."""

    def build(self, shape: Shape, generator: torch.Generator) -> Separable:
        if self.factors is None:
            raise MpflowError("operator.factors is needed, as in --set operator.factors=[1,1,5]")
        profile: Profile = "gaussian" if self.profile == "auto" else self.profile
        matrices = {
            axis: profile_matrix(size, max(round(size / factor), 1), profile, self.width or 1.0)
            for axis, (size, factor) in enumerate(zip(shape, self.factors, strict=True))
            if factor > 1
        }
        return Separable.of(matrices, generator.device)

    def recognises(self, scan: Scan) -> bool:
        return isinstance(scan, Image)

    def _fine_shape(self, scan: Image) -> Shape:
        # A lone slice has no neighbours to be refined against.
        coarse = (scan.spacing > _COARSE * self.voxel) & (np.array(scan.data.shape) > 1)
        factors = self.factors or np.where(coarse, scan.spacing / self.voxel, 1)
        rows, cols, slices = (round(n * f) for n, f in zip(scan.data.shape, factors, strict=True))
        if (rows, cols, slices) == scan.data.shape:
            sizes = " × ".join(f"{size:.3g}" for size in scan.spacing)
            raise MpflowError(
                f"{scan.source}: nothing to refine, as its header gives voxels of {sizes} mm. "
                "If that is wrong, correct it or pass --set operator=super-resolution "
                "--set operator.factors=[1,1,5]. For a blurred scan, use --recipe deblur"
            )
        check_size((rows, cols, slices), f"{scan.source}, once refined")
        return rows, cols, slices

    def explain(self, scan: Scan, device: torch.device) -> Measured:
        if not isinstance(scan, Image):
            raise MpflowError(f"{scan.source}: super-resolution takes an image, not k-space")
        shape, noise = self._fine_shape(scan), image_noise(scan.data)
        axes = [axis for axis in range(3) if shape[axis] != scan.data.shape[axis]]
        widths = {
            axis: self.width or (scan.thickness[axis] or scan.spacing[axis]) / scan.spacing[axis]
            for axis in axes
        }
        profiles: dict[int, Profile] = dict.fromkeys(axes, "gaussian" if self.profile == "auto" else self.profile)
        matrices = {
            axis: profile_matrix(shape[axis], scan.data.shape[axis], profiles[axis], widths[axis])
            for axis in axes
        }
        return Measured(
            Separable.of(matrices, device),
            torch.from_numpy(scan.data).to(device),
            noise,
            intensity_scale(scan.data),
            shape,
            regrid(scan.affine, scan.data.shape, shape),
            {
                "factors": [round(n / m, 3) for n, m in zip(shape, scan.data.shape, strict=True)],
                "profiles": [profiles[axis] for axis in axes],
                "thickness_mm": [round(float(widths[a] * scan.spacing[a]), 3) for a in axes],
            },
        )
