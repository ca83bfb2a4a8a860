"""Bringing a guide onto the grid of the result."""

from functools import partial
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from mpflow.errors import MpflowError
from mpflow.protocols import Measured
from mpflow.registration.align import align
from mpflow.scans.geometry import central
from mpflow.scans.guide_intensity import as_guide
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.types import Image, Scan
from mpflow.solver.problem import Guide

_BRIGHTEST = 2  # times bright tissue; hot voxels would otherwise leave a mark on the result


def _padded(part: np.ndarray, measured: Measured) -> Tensor:
    """From the result's grid to that of x."""
    tensor, shape = torch.from_numpy(part).to(measured.measurement.device), measured.full_shape
    if shape is None or shape == part.shape:
        return tensor
    whole = tensor.new_zeros(shape)
    whole[central(shape, part.shape)] = tensor
    return whole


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
