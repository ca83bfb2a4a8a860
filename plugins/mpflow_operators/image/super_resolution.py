"""Thick slices and coarse pixels."""

from pathlib import Path
from typing import Literal

import attrs
import numpy as np
import torch
from attrs.validators import and_, deep_iterable, ge, gt, le, optional

from mpflow.protocols import FALLBACK, Measured
from mpflow.toolkit import SHIPPED, Image, MpflowError, Scan, Shape, check_size, regrid, sizes_text
from mpflow_operators.image.flaws.gaps import even_spacing
from mpflow_operators.image.profiles.matrices import Profile, profile_matrix
from mpflow_operators.image.profiles.network import WEIGHTS
from mpflow_operators.image.separable import Separable
from mpflow_operators.image.stack_reading import read_stack

_COARSE = 1.25  # an axis is refined when its voxels are more than this many times the target
_COARSEST = 32  # beyond this, the header's unit is more likely wrong than the scan so coarse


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
    repair: bool = True
    """Look for blank slices, and for interleaved passes that differ, and correct for them."""

    def files(self) -> list[Path]:
        return [WEIGHTS.find(SHIPPED)] if self.profile == "auto" else []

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

    def recognises(self, scan: Scan) -> float:
        return FALLBACK * isinstance(scan, Image)

    def _fine_shape(self, scan: Image) -> Shape:
        several = np.array(scan.data.shape) > 1  # a lone slice has no neighbours to refine it by
        header = f"its header gives voxels of {sizes_text(scan.spacing)} mm"
        remedy = "If that is wrong, correct it or pass --set operator.factors=[1,1,5]"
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

    def explain(self, scan: Scan, device: torch.device) -> Measured:
        if not isinstance(scan, Image):
            raise MpflowError(f"{scan.source}: super-resolution takes an image, not k-space")
        shape, saved = self._fine_shape(scan), scan.data.shape
        stack = read_stack(self, scan, [a for a in range(3) if shape[a] != saved[a]])
        matrices = {axis: stack.matrix(axis, shape[axis]) for axis in stack.profiles}
        evening = {}
        if stack.offsets.any() or not stack.usable.all():
            matrices[stack.axis] *= stack.usable[:, None]
            evening[stack.axis] = even_spacing(stack.usable, stack.offsets)
        operator = Separable.of(matrices, device, evening)
        factors = [round(n / m, 3) for n, m in zip(shape, saved, strict=True)]
        return Measured(
            operator,
            torch.from_numpy(stack.data).to(device) * operator.sampled,
            stack.noise,
            stack.scale,
            shape,
            regrid(scan.affine, saved, shape),
            {"factors": factors, **stack.findings},
            offset=stack.offset,
            summary=f"voxels of {sizes_text(scan.spacing)} mm, refined to "
            f"{sizes_text(scan.spacing * saved / shape)} mm; {stack.summary}",
        )
