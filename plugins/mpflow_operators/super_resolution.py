"""Thick slices and coarse pixels."""

from pathlib import Path
from typing import Literal

import attrs
import numpy as np
import torch
from attrs.validators import and_, deep_iterable, ge, gt, le, optional

from mpflow.errors import MpflowError
from mpflow.protocols import Measured
from mpflow.scans.geometry import regrid
from mpflow.scans.levels import image_levels
from mpflow.scans.limits import check_size
from mpflow.scans.types import Image, Scan, Shape
from mpflow_operators.profile_choice import WEIGHTS, choose_profiles, describe
from mpflow_operators.profiles import Profile, profile_matrix
from mpflow_operators.separable import Separable

_COARSE = 1.25  # an axis is refined when its voxels are more than this many times the target
_COARSEST = 32  # beyond this, the header's unit is more likely wrong than the scan so coarse
_WIDTHS = 0.05, 8  # the thickness over spacing that a header is believed in


@attrs.frozen
class SuperResolution:
    """Voxels larger than the result's, along any axes, over the same field of view."""

    factors: tuple[float, float, float] | None = attrs.field(
        default=None,
        validator=optional(deep_iterable(and_(ge(1), le(64)))),  # type: ignore[type-var]
    )
    """How many times coarser the scan is along each axis. By default, from its voxel sizes."""
    voxel: float = attrs.field(default=1.0, validator=gt(0))
    """The size in mm that coarse axes are refined to, where `factors` is not given."""
    profile: Literal["auto", "gaussian", "box", "sinc"] = "auto"
    """The slice profile. "sinc" is truncated k-space. "auto" reads it from the scan."""
    width: float | None = attrs.field(default=None, validator=optional(and_(gt(0), le(8))))
    """Slice thickness over slice spacing. By default from the header, or else 1."""

    def files(self) -> list[Path]:
        return [WEIGHTS] if self.profile == "auto" else []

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
        several = np.array(scan.data.shape) > 1  # a lone slice has no neighbours to refine it by
        sizes = " × ".join(f"{size:.3g}" for size in scan.spacing)
        header = f"its header gives voxels of {sizes} mm"
        remedy = (
            "If that is wrong, correct it or pass --set operator=super-resolution "
            "--set operator.factors=[1,1,5]"
        )
        if self.factors is None and not (scan.spacing[several] <= _COARSEST * self.voxel).all():
            raise MpflowError(f"{scan.source}: {header}, too coarse to refine. {remedy}")
        coarse = scan.spacing > _COARSE * self.voxel
        factors = self.factors or np.where(coarse & several, scan.spacing / self.voxel, 1)
        rows, cols, slices = (round(n * f) for n, f in zip(scan.data.shape, factors, strict=True))
        if (rows, cols, slices) == scan.data.shape:
            if self.factors is not None:
                cause = f"operator.factors is {list(self.factors)}"
            elif (coarse & ~several).any():
                cause = "it is one thick slice, and refining it takes the slices on either side"
            else:
                cause = (
                    f"{header}. {remedy}. For voxels finer than {self.voxel:g} mm, set "
                    "operator.voxel instead. For a blurred scan, use --recipe deblur"
                )
            raise MpflowError(f"{scan.source}: nothing to refine, as {cause}")
        check_size((rows, cols, slices), f"{scan.source}, once refined")
        return rows, cols, slices

    def _width(self, scan: Image, axis: int) -> float:
        spacing = float(scan.spacing[axis])
        width = (scan.thickness[axis] or spacing) / spacing
        if self.width is None and not _WIDTHS[0] <= width <= _WIDTHS[1]:
            raise MpflowError(
                f"{scan.source}: its header or sidecar gives slices {width * spacing:.3g} mm thick "
                f"and {spacing:.3g} mm apart. Correct it, or pass "
                "--set operator=super-resolution --set operator.width=1"
            )
        return self.width or width

    def explain(self, scan: Scan, device: torch.device) -> Measured:
        if not isinstance(scan, Image):
            raise MpflowError(f"{scan.source}: super-resolution takes an image, not k-space")
        shape, coarse = self._fine_shape(scan), scan.data.shape
        widths = {a: self._width(scan, a) for a in range(3) if shape[a] != coarse[a]}
        levels = image_levels(scan)
        if not levels.scale > 0:
            raise MpflowError(f"{scan.source}: it holds no signal")
        if self.profile == "auto":
            # Factors are given where the header cannot be trusted.
            profiles = choose_profiles(levels, np.array(self.factors or scan.spacing), widths)
        else:
            profiles = {axis: {self.profile: 1.0} for axis in widths}
        matrices = {
            a: np.sum(
                [s * profile_matrix(shape[a], coarse[a], p, widths[a]) for p, s in blend.items()], 0
            )
            for a, blend in profiles.items()
        }
        return Measured(
            Separable.of(matrices, device),
            torch.from_numpy(levels.data).to(device),
            levels.noise,
            levels.scale,
            shape,
            regrid(scan.affine, coarse, shape),
            {
                "factors": [round(n / m, 3) for n, m in zip(shape, coarse, strict=True)],
                "profiles": [describe(blend) for blend in profiles.values()],
                "thickness_mm": [round(float(w * scan.spacing[a]), 3) for a, w in widths.items()],
                **levels.findings,
            },
            offset=levels.offset,
        )
