"""Rigid, multi-modal registration of the aux to the scan, and the check that they are one head."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from nibabel.affines import apply_affine

from mpflow.errors import MpflowError
from mpflow.scans.coverage import informative
from mpflow.scans.patches import Patches, choose_patches
from mpflow.scans.polish import clearly_better, polish
from mpflow.scans.resample import carry_mask, resample
from mpflow.scans.search import search
from mpflow.scans.sketch import Sketch, look_up, sketch
from mpflow.scans.types import Image, Shape

_OVERLAP = 0.1  # of the tissue of either
_MATCH = 0.25  # between one head's and two heads'; docs/registration.md has the figures
_DOUBT = 2.5  # standard errors below that, which are still not refused
_DEGRADED_SHARE = 0.75
_HARMLESS_MM = 0.5  # the weights are trained to bear this much
_DEGRADED_MM = 1.5  # blur and aliasing pull the best fit up to this far from the truth

Degrade = Callable[[np.ndarray], np.ndarray]


@attrs.frozen(eq=False)
class Aligned:
    """The aux on the result's grid."""

    data: np.ndarray  # zero where it does not reach
    coverage: np.ndarray  # bool
    findings: dict[str, Any]


@attrs.frozen(eq=False)
class _Placement:
    motion: np.ndarray = attrs.Factory(lambda: np.eye(4))  # from the scan's mm to the aux's
    match: float | None = None
    least_match: float = 0.0  # below which the aux is refused

    @property
    def confirmed(self) -> bool:
        return self.match is not None and self.match >= _MATCH


def _place(
    aux: Image, scan: Image, fixed: Sketch, moving: Sketch, degrade: Degrade | None
) -> _Placement:
    """The headers' placement, unless another is clearly better. Searches only if it must."""

    def judged(patches: Patches, motion: np.ndarray) -> _Placement:
        match = patches.match(moving, motion)
        least = _MATCH - _DOUBT * (_MATCH * (1 - _MATCH) / patches.independent) ** 0.5
        if degrade is not None and match < _MATCH:
            moved = resample(aux, motion @ scan.affine, scan.data.shape)
            alike = sketch(Image(degrade(moved.clip(None, 2 * moving.scale)), scan.affine), scan)
            match = max(match, patches.match(alike, np.eye(4)))
            # Ask for only a share of what the aux itself would score after such treatment.
            own = attrs.evolve(patches, values=alike.sample(patches.points())[0])
            least *= _DEGRADED_SHARE * own.match(moving, motion)
        return _Placement(motion, match, least)

    def improved(best: _Placement, start: np.ndarray) -> tuple[_Placement, bool]:
        if (patches := choose_patches(fixed, moving, start)) is None:
            return best, False
        motion, settled = polish(patches, moving, start, plane)
        far = patches.distance(motion, best.motion) > (_DEGRADED_MM if degrade else _HARMLESS_MM)
        if far and clearly_better(patches, moving, motion, best.motion):
            best = judged(patches, motion)
            return best, best.confirmed and settled
        if best.match is None and start is best.motion:
            best = judged(patches, start)
        return best, best.confirmed

    # Two thin slabs say nothing of a motion across their slices.
    plane, best = None if fixed.plane is None else moving.plane, _Placement()
    best, done = improved(best, best.motion)
    starts = search(fixed, moving, plane)
    while not done and (start := next(starts, None)) is not None:
        best, done = improved(best, start)
    return best


def _findings(placed: _Placement, scan: Sketch, coverage: float) -> dict[str, Any]:
    centre, cosine = scan.points.mean(0), (np.trace(placed.motion) - 2) / 2
    findings: dict[str, Any] = {
        "placed_by": "headers" if (placed.motion == np.eye(4)).all() else "registration",
        "shift_mm": round(float(np.linalg.norm(apply_affine(placed.motion, centre) - centre)), 2),
        "turn_degrees": round(float(np.degrees(np.arccos(np.clip(cosine, -1, 1)))), 2),
        "covered": round(coverage, 3),
    }
    if placed.match is not None:
        findings["match"] = round(placed.match, 2)
    findings["same_head"] = "yes" if placed.confirmed else "unconfirmed"
    return findings | {"transform": placed.motion.tolist()}


def align(
    aux: Image,
    scan: Image,
    grid: tuple[Shape, np.ndarray] | None = None,
    register: bool = True,
    degrade: Degrade | None = None,
) -> Aligned:
    """The aux moved onto `scan` and resampled, once, on `grid` (by default the scan's own).

    Where the scan is more blurred or aliased than its voxel size says, `degrade` does the same to
    a volume on its grid, so that like is compared with like.
    """
    shape, affine = grid or (scan.data.shape, scan.affine)
    fixed, moving = sketch(scan, aux), sketch(aux, scan)
    for image, small in (scan, fixed), (aux, moving):
        if not small.tissue.any():
            raise MpflowError(f"{image.source}: it holds no signal")
    if max(moving.share_in_view(fixed.points), fixed.share_in_view(moving.points)) < _OVERLAP:
        gap = np.linalg.norm(fixed.points.mean(0) - moving.points.mean(0))
        raise MpflowError(
            f"{aux.source}: it hardly overlaps {scan.source}; "
            f"their headers put the two heads {gap:.0f} mm apart"
        )
    placed = _place(aux, scan, fixed, moving, degrade) if register else _Placement()
    if placed.match is not None and placed.match < placed.least_match:
        raise MpflowError(
            f"{aux.source}: it does not match {scan.source}, even after registration (match "
            f"{placed.match:.2f}, below {placed.least_match:.2f}). Is it of another head? "
            "If it is the right one and already aligned, --set register=false overrides this check"
        )
    known, moved = informative(aux, moving.scale, fixed, placed.motion), placed.motion @ affine
    coverage = carry_mask(known, np.linalg.solve(aux.affine, moved), shape)
    data = resample(aux, moved, shape)
    data *= coverage
    share = look_up(coverage, apply_affine(np.linalg.inv(affine), fixed.points)).mean()
    return Aligned(data, coverage, _findings(placed, fixed, float(share)))
