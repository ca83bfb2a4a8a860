"""Rigid, multi-modal registration of the aux to the scan, and the check that they are one head."""

from typing import Any

import attrs
import numpy as np
from nibabel.affines import apply_affine

from mpflow.errors import MpflowError
from mpflow.registration.coverage import informative
from mpflow.registration.placement import Degrade, Placement, place
from mpflow.registration.pyramid import PyramidLevel, look_up, pyramid_level
from mpflow.scans.resample import carry_mask, resample
from mpflow.scans.types import Image, Shape

_OVERLAP = 0.1  # of the tissue of either


@attrs.frozen(eq=False)
class Aligned:
    """The aux on the result's grid."""

    data: np.ndarray  # zero where it does not reach
    coverage: np.ndarray  # bool
    findings: dict[str, Any]


def _findings(placed: Placement, scan: PyramidLevel, coverage: float) -> dict[str, Any]:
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
    fixed, moving = pyramid_level(scan, aux), pyramid_level(aux, scan)
    for image, small in (scan, fixed), (aux, moving):
        if not small.tissue.any():
            raise MpflowError(f"{image.source}: it holds no signal")
    if max(moving.share_in_view(fixed.points), fixed.share_in_view(moving.points)) < _OVERLAP:
        gap = np.linalg.norm(fixed.points.mean(0) - moving.points.mean(0))
        raise MpflowError(
            f"{aux.source}: it hardly overlaps {scan.source}; "
            f"their headers put the two heads {gap:.0f} mm apart"
        )
    placed = place(aux, scan, fixed, moving, degrade) if register else Placement()
    if placed.match is not None and placed.match < placed.least_match:
        raise MpflowError(
            f"{aux.source}: it does not match {scan.source}, even after registration (match "
            f"{placed.match:.3f}, below {placed.least_match:.3f}). Is it of another head? "
            "If it is the right one and already aligned, --set register=false overrides this check"
        )
    known, moved = informative(aux, moving.scale, fixed, placed.motion), placed.motion @ affine
    coverage = carry_mask(known, np.linalg.solve(aux.affine, moved), shape)
    data = resample(aux, moved, shape)
    data *= coverage
    share = look_up(coverage, apply_affine(np.linalg.inv(affine), fixed.points)).mean()
    return Aligned(data, coverage, _findings(placed, fixed, float(share)))
