"""Thick slices and coarse pixels."""

from collections.abc import Container
from pathlib import Path
from typing import Literal

import attrs
import numpy as np
import torch
from attrs.validators import and_, deep_iterable, ge, gt, le, optional

from mpflow.protocols import FALLBACK, Measured
from mpflow.toolkit import (
    SHIPPED,
    Image,
    Levels,
    MpflowError,
    Scan,
    Shape,
    check_size,
    image_levels,
    regrid,
    sizes_text,
)
from mpflow_operators.image.acquired_grid import undo_zero_filling
from mpflow_operators.image.profiles.choice import Blend, choose_profiles, describe
from mpflow_operators.image.profiles.matrices import Profile, profile_matrix
from mpflow_operators.image.profiles.network import WEIGHTS
from mpflow_operators.image.separable import Separable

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

    def _width(self, scan: Image, axis: int) -> float:
        spacing = float(scan.spacing[axis])
        width = (scan.thickness[axis] or spacing) / spacing
        if self.width is None and not _WIDTHS[0] <= width <= _WIDTHS[1]:
            raise MpflowError(
                f"{scan.source}: its header or sidecar gives slices {width * spacing:.3g} mm thick "
                f"and {spacing:.3g} mm apart. Correct it, or pass --set operator.width=1"
            )
        return self.width or width

    def _profiles(
        self,
        levels: Levels,
        spacing: np.ndarray,
        widths: dict[int, float],
        zero_filled: Container[int],
    ) -> dict[int, Blend]:
        if self.profile != "auto":
            return {axis: {self.profile: 1.0} for axis in widths}
        unknown = {axis: width for axis, width in widths.items() if axis not in zero_filled}
        # Only an axis that was encoded in k-space can be zero-filled.
        chosen = choose_profiles(levels, spacing, unknown)
        return {axis: chosen.get(axis, {"sinc": 1.0}) for axis in widths}

    def explain(self, scan: Scan, device: torch.device) -> Measured:
        if not isinstance(scan, Image):
            raise MpflowError(f"{scan.source}: super-resolution takes an image, not k-space")
        shape, saved = self._fine_shape(scan), scan.data.shape
        widths = {a: self._width(scan, a) for a in range(3) if shape[a] != saved[a]}
        levels = image_levels(scan)
        if not levels.scale > 0:
            raise MpflowError(f"{scan.source}: it holds no signal")
        # Factors are given where the header cannot be trusted.
        sizes = np.array(self.factors or scan.spacing)
        data, truncations = undo_zero_filling(levels.data, sizes, widths)
        filling = np.divide(saved, data.shape)
        for axis in truncations:  # a header may give the thickness of the saved slices
            widths[axis] = max(widths[axis] / filling[axis], 0 if self.width else 1)
        acquired = attrs.evolve(levels, data=data)
        profiles = self._profiles(acquired, sizes * filling, widths, truncations)

        def matrix(axis: int, profile: Profile) -> np.ndarray:
            if profile == "sinc" and axis in truncations:
                return truncations[axis](shape[axis], data.shape[axis])
            return profile_matrix(shape[axis], data.shape[axis], profile, widths[axis])

        matrices = {
            axis: np.sum([share * matrix(axis, name) for name, share in blend.items()], 0)
            for axis, blend in profiles.items()
        }
        spacing = scan.spacing * filling
        findings = {
            "factors": [round(n / m, 3) for n, m in zip(shape, saved, strict=True)],
            "profiles": [describe(blend) for blend in profiles.values()],
            "thickness_mm": [round(float(w * spacing[a]), 3) for a, w in widths.items()],
            **({"zero_filled_by": filling.round(2).tolist()} if truncations else {}),
            **levels.findings,
        }
        return Measured(
            Separable.of(matrices, device),
            torch.from_numpy(data).to(device),
            levels.noise,
            levels.scale,
            shape,
            regrid(scan.affine, saved, shape),
            findings,
            offset=levels.offset,
            summary=f"voxels of {sizes_text(scan.spacing)} mm, refined to "
            f"{sizes_text(scan.spacing * saved / shape)} mm; the slice profile is taken to be "
            + " and ".join(dict.fromkeys(map(describe, profiles.values()))),
        )
