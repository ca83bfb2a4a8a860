"""Bringing guides onto the grid of the result, and choosing those that add the most."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np
import torch
from nibabel.affines import voxel_sizes
from torch import Tensor

from mpflow.errors import MpflowError
from mpflow.pipeline.reconstruct.plan import Plan
from mpflow.protocols import Measured
from mpflow.registration.align import align
from mpflow.scans.geometry import central
from mpflow.scans.guide_intensity import as_guide
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.sharpness import added_sharpness
from mpflow.scans.types import Image, Scan, Stacks
from mpflow.solver.problem import Guide

_BRIGHTEST = 2  # times bright tissue; hot voxels would otherwise leave a mark on the result
_NARROW = 24  # voxels; an oversampled readout leaves a far wider margin
_USUAL_MATCH = 0.3  # stands in where registration measured none
_NEARLY_AS_GOOD = 0.8  # of the best guide's merit; which of two such helps more is a toss-up


def _padded(part: np.ndarray, measured: Measured) -> Tensor:
    """From the result's grid to that of x. A narrow margin continues the result's border."""
    shape = measured.full_shape or part.shape
    margins = [
        (s.start, n - s.stop) for s, n in zip(central(shape, part.shape), shape, strict=True)
    ]
    if np.any(margins):
        part = np.pad(part, margins, "edge" if np.max(margins) <= _NARROW else "constant")
    return torch.from_numpy(part).to(measured.measurement.device)


def _viewed(measured: Measured, measurement: Tensor) -> np.ndarray:
    """A measurement as a viewer would show it."""
    volume = measured.operator.interpolate(measurement).abs().cpu().numpy()
    return volume[central(volume.shape, measured.shape)]


def _as_measured(measured: Measured, volume: np.ndarray) -> np.ndarray:
    """A volume with the scan's own blur or aliasing."""
    return _viewed(measured, measured.operator.forward(_padded(volume.astype("f4"), measured)))


def place_guide(
    guide: Image, contrast: str, scan: Scan, measured: Measured, affine: np.ndarray, register: bool
) -> tuple[Guide, dict[str, Any]]:
    """The guide on the grid of x, and what registration found."""
    if measured.affine is None or not (guide.positioned and scan.positioned):
        if guide.data.shape != measured.shape:
            raise MpflowError(
                f"{guide.source}: its shape is {guide.data.shape}, but with no position to go by "
                f"it must have the shape of the result, {measured.shape}"
            )
        guide = attrs.evolve(guide, affine=affine)
    if isinstance(scan, Stacks):
        first, motion = scan.images[0], scan.motions[0]
        scan = attrs.evolve(first, affine=np.linalg.solve(motion, first.affine))
    if isinstance(scan, Image):
        seen = Image(scan.data - measured.offset, scan.affine, scan.source)
    else:
        seen = Image(_viewed(measured, measured.measurement), affine, scan.source)
    # Coarse voxels show in the header. Blur and aliasing on the result's own grid do not.
    degrade = partial(_as_measured, measured) if seen.data.shape == measured.shape else None
    aligned = align(as_guide(guide), seen, (measured.shape, affine), register, degrade)
    if not (scale := intensity_scale(aligned.data)) > 0:
        raise MpflowError(f"{guide.source}: it holds no signal where the scan lies")
    image = _padded(aligned.data / np.float32(scale), measured).clamp_(0, _BRIGHTEST)
    return Guide(image, _padded(aligned.coverage, measured), contrast), aligned.findings


def _sharpness(guide: Image, scan: Scan, measured: Measured, affine: np.ndarray) -> float:
    """What the guide adds. To a scan that is coarse in no direction, any guide adds as much."""
    own, voxel = affine[:3, :3], float(voxel_sizes(affine).min())
    coarse = scan.edges if isinstance(scan, Stacks) else [own * measured.operator.undersampling]
    if isinstance(scan, Image) and scan.data.shape != measured.shape:
        coarse = [own * np.divide(measured.shape, scan.data.shape)]
    if not (guide.positioned and scan.positioned and added_sharpness([own], coarse, voxel)):
        return 1.0
    return added_sharpness(guide.edges, coarse, voxel)


def choose_guides(
    images: Sequence[Image], plan: Plan, scan: Scan, measured: Measured, affine: np.ndarray
) -> tuple[tuple[Guide, ...], list[dict[str, Any]]]:
    """The guides to use, best first, and what was found of each image, in the order given.

    A guide's merit is its added sharpness, times the share that it covers, times its match.
    """
    useful: list[tuple[float, Guide, dict[str, Any]]] = []
    findings = []
    for image, contrast in zip(images, plan.guide_contrasts, strict=True):
        guide, found = place_guide(image, contrast, scan, measured, affine, plan.recipe.register)
        sharpness = _sharpness(image, scan, measured, affine)
        merit = sharpness * found["covered"] * found.get("match", _USUAL_MATCH)
        found |= {"contrast": contrast, "added_sharpness": round(sharpness, 2), "used": False}
        findings.append(found)
        # Each view takes one guide, so no more than that many need to stay in memory.
        useful = sorted([*useful, (merit, guide, found)], key=lambda entry: -entry[0])
        useful = [entry for entry in useful if entry[2]["added_sharpness"]][: plan.recipe.views]
    chosen = [entry for entry in useful if entry[0] >= _NEARLY_AS_GOOD * useful[0][0]]
    for _, _, found in chosen:
        found["used"] = True
    return tuple(guide for _, guide, _ in chosen), findings
