"""What one stack of slices tells of itself: its levels, its flaws and its slice profiles."""

from collections.abc import Container, Iterable
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from mpflow.toolkit import Image, Levels, MpflowError, image_levels, regrid
from mpflow_operators.image.acquired_grid import Truncation, undo_zero_filling
from mpflow_operators.image.flaws import Repaired, repair
from mpflow_operators.image.profiles.choice import Blend, choose_profiles, describe
from mpflow_operators.image.profiles.matrices import Profile, profile_matrix

if TYPE_CHECKING:
    from mpflow_operators.image.super_resolution import SuperResolution

_WIDTHS = 0.05, 8  # the thickness over spacing that a header is believed in
_ALIKE = 1.25  # voxel sizes within this ratio leave it open which axis the slices lie along


@attrs.frozen(eq=False)
class Stack:
    """A scan on the voxels that were acquired, in the scan's units."""

    data: np.ndarray  # repaired, and less `offset`; a blank slice is interpolated from the others
    affine: np.ndarray  # of `data`
    noise: float
    scale: float
    offset: float
    profiles: dict[int, Blend]  # for each coarse axis
    widths: dict[int, float]  # for each coarse axis, the thickness over the spacing of `data`
    truncations: dict[int, Truncation]  # for each axis that was zero-filled
    axis: int  # the slices lie along it
    usable: np.ndarray  # a bool for each slice; False where it is blank
    offsets: np.ndarray  # slice i was measured at index i + offsets[i]
    findings: dict[str, Any]
    summary: str

    def matrix(self, axis: int, fine: int) -> np.ndarray:
        """From this many voxels over the same field of view, to those along a coarse axis.

        The rows are moved by `offsets`. Those of blank slices are there too.
        """
        coarse, shifts = self.data.shape[axis], self.offsets if axis == self.axis else 0.0

        def rows(profile: Profile) -> np.ndarray:
            if profile == "sinc" and axis in self.truncations:
                return self.truncations[axis](fine, coarse)
            return profile_matrix(fine, coarse, profile, self.widths[axis], shifts)

        return np.sum([share * rows(name) for name, share in self.profiles[axis].items()], 0)


def _width(settings: "SuperResolution", scan: Image, axis: int) -> float:
    spacing = float(scan.spacing[axis])
    width = (scan.thickness[axis] or spacing) / spacing
    if settings.width is None and not _WIDTHS[0] <= width <= _WIDTHS[1]:
        raise MpflowError(
            f"{scan.source}: its header or sidecar gives slices {width * spacing:.3g} mm thick "
            f"and {spacing:.3g} mm apart. Correct it, or pass --set operator.width=1"
        )
    return settings.width or width


def _profiles(
    settings: "SuperResolution",
    versions: list[Levels],
    spacing: np.ndarray,
    widths: dict[int, float],
    zero_filled: Container[int],
    offsets: np.ndarray,
) -> dict[int, Blend]:
    if settings.profile != "auto":
        return {axis: {settings.profile: 1.0} for axis in widths}
    unknown = {axis: width for axis, width in widths.items() if axis not in zero_filled}
    # Only an axis that was encoded in k-space can be zero-filled.
    chosen = choose_profiles(versions, spacing, unknown, float(np.ptp(offsets)))
    return {axis: chosen.get(axis, {"sinc": 1.0}) for axis in widths}


def _repaired(
    scan: Image, levels: Levels, sizes: np.ndarray, axes: list[int]
) -> tuple[int, Levels, Repaired]:
    """Along the first of the axes that shows a flaw, or else along the first of all."""
    for axis in axes:
        repaired = repair(levels.data, axis, sizes, levels.noise)
        if not repaired.usable.all():  # a blank slice can hide an offset, and lower the noise
            levels = image_levels(
                attrs.evolve(scan, data=scan.data.compress(repaired.usable, axis))
            )
            data = np.zeros_like(scan.data)
            np.moveaxis(data, axis, 0)[repaired.usable] = np.moveaxis(levels.data, axis, 0)
            repaired = repair(data, axis, sizes, levels.noise, repaired.usable)
        if repaired.findings:
            return axis, levels, repaired
    return axes[0], levels, Repaired.untouched(levels.data, axes[0])


def read_stack(settings: "SuperResolution", scan: Image, axes: Iterable[int]) -> Stack:
    """Read a scan whose coarse axes are `axes`. There may be none."""
    widths = {axis: _width(settings, scan, axis) for axis in axes}
    levels = image_levels(scan)
    if not levels.scale > 0:
        raise MpflowError(f"{scan.source}: it holds no signal")
    # Factors are given where the header cannot be trusted.
    sizes, saved = np.array(settings.factors or scan.spacing), scan.data.shape
    axis, *others = sorted(widths or range(3), key=lambda a: (sizes[a], a), reverse=True)
    repaired = Repaired.untouched(levels.data, axis)
    if settings.repair:
        alike = [other for other in others if sizes[other] * _ALIKE >= sizes[axis]]
        axis, levels, repaired = _repaired(scan, levels, sizes, [axis, *alike])
    data, truncations = undo_zero_filling(repaired.data, sizes, widths)
    filling = np.divide(saved, data.shape)
    for filled in truncations:  # a header may give the thickness of the saved slices
        widths[filled] = max(widths[filled] / filling[filled], 0 if settings.width else 1)
    # Slices that were zero-filled are mixed anew, so none is left blank or displaced.
    slices = Repaired.untouched(data, axis) if axis in truncations else repaired
    versions = [attrs.evolve(levels, data=data)]
    if not slices.usable.all():
        # Interpolated slices make the profile look softer, and closed gaps about as much sharper.
        versions.append(attrs.evolve(levels, data=data.compress(slices.usable, axis)))
    profiles = _profiles(settings, versions, sizes * filling, widths, truncations, slices.offsets)
    spacing, names = scan.spacing * filling, [describe(blend) for blend in profiles.values()]
    findings = {
        "profiles": names,
        "thickness_mm": [round(float(w * spacing[a]), 3) for a, w in widths.items()],
        **({"zero_filled_by": filling.round(2).tolist()} if truncations else {}),
        **levels.findings,
        **repaired.findings,
    }
    taken = names and "the slice profile is taken to be " + " and ".join(dict.fromkeys(names))
    return Stack(
        data,
        regrid(scan.affine, saved, data.shape),
        levels.noise,
        levels.scale,
        levels.offset,
        profiles,
        widths,
        truncations,
        axis,
        slices.usable,
        slices.offsets,
        findings,
        "; ".join(part for part in (taken, repaired.summary) if part),
    )
