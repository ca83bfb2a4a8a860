"""Moving the guide onto the scan, and reporting what was found."""

from typing import Any

import attrs
import numpy as np
from nibabel.affines import apply_affine

from mpflow.registration.coverage import informative
from mpflow.registration.motion import find_motion
from mpflow.registration.pair import Pair
from mpflow.registration.placement import Degrade, Placement
from mpflow.registration.pyramid import look_up
from mpflow.scans.resample import carry_mask, resample
from mpflow.scans.types import Image, Shape


@attrs.frozen(eq=False)
class Aligned:
    """The guide on the result's grid."""

    data: np.ndarray  # zero where it does not reach
    coverage: np.ndarray  # bool
    findings: dict[str, Any]


def _findings(placed: Placement, centre: np.ndarray, coverage: float) -> dict[str, Any]:
    cosine = (np.trace(placed.motion) - 2) / 2
    return {
        "placed_by": "registration" if placed.moved else "headers",
        "shift_mm": round(float(np.linalg.norm(apply_affine(placed.motion, centre) - centre)), 2),
        "turn_degrees": round(float(np.degrees(np.arccos(np.clip(cosine, -1, 1)))), 2),
        "covered": round(coverage, 3),
        **({} if placed.match is None else {"match": round(placed.match, 2)}),
        "same_head": "yes" if placed.confirmed else "unconfirmed",
        "transform": placed.motion.tolist(),
    }


def align(
    aux: Image,
    scan: Image,
    grid: tuple[Shape, np.ndarray] | None = None,
    register: bool = True,
    degrade: Degrade | None = None,
) -> Aligned:
    """The guide moved onto `scan` and resampled, once, on `grid` (by default the scan's own).

    Without `register`, the headers are trusted. For `degrade`, see `find_motion`.
    """
    shape, affine = grid or (scan.data.shape, scan.affine)
    pair = Pair.of(aux, scan)
    if register:
        placed = find_motion(aux, scan, degrade)
    else:
        pair.require_overlap()
        placed = Placement()
    known, moved = informative(pair, placed.motion), placed.motion @ affine
    coverage = carry_mask(known, np.linalg.solve(aux.affine, moved), shape)
    data = resample(aux, moved, shape)
    data *= coverage
    tissue = apply_affine(np.linalg.inv(pair.zoom), pair.fixed_level.points)
    share = look_up(coverage, apply_affine(np.linalg.inv(affine), tissue)).mean()
    return Aligned(data, coverage, _findings(placed, tissue.mean(0), float(share)))
