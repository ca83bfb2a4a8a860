"""Bringing the aux onto the grid of the result."""

from functools import partial

import attrs
import numpy as np
import torch
from torch import Tensor

from mpflow.errors import MpflowError
from mpflow.numerics.operators import interpolate
from mpflow.protocols import Measured
from mpflow.registration.align import Aligned, align
from mpflow.scans.guide_intensity import as_guide
from mpflow.scans.types import Image, Scan


def central(shape: tuple[int, ...], part: tuple[int, ...]) -> tuple[slice, ...]:
    """The part of a volume that the result keeps. Index n // 2 stays the centre."""
    return tuple(
        slice(n // 2 - m // 2, n // 2 - m // 2 + m) for n, m in zip(shape, part, strict=True)
    )


def _plain(measured: Measured, measurement: Tensor) -> np.ndarray:
    """A measurement as a viewer would show it."""
    volume = interpolate(measured.operator, measurement).abs().cpu().numpy()
    return volume[central(volume.shape, measured.shape)]


def _as_measured(measured: Measured, volume: np.ndarray) -> np.ndarray:
    """A volume with the scan's own blur or aliasing."""
    whole = np.zeros(measured.full_shape or measured.shape, np.float32)
    whole[central(whole.shape, measured.shape)] = volume
    x = torch.from_numpy(whole).to(measured.measurement.device)
    return _plain(measured, measured.operator.forward(x))


def place_aux(
    aux: Image, positioned: bool, scan: Scan, measured: Measured, register: bool
) -> tuple[Aligned, np.ndarray]:
    """The aux on the result's grid, and that grid's affine.

    Where either has no position, they must have one shape, and one lends its affine to the other.
    """
    affine = aux.affine if measured.affine is None else measured.affine
    if measured.affine is None or not positioned:
        if aux.data.shape != measured.shape:
            raise MpflowError(
                f"{aux.source}: its shape is {aux.data.shape}, but with no position to go by it "
                f"must have the shape of the result, {measured.shape}"
            )
        aux = attrs.evolve(aux, affine=affine)
    if isinstance(scan, Image):
        seen = Image(scan.data - measured.offset, scan.affine, scan.source)
    else:
        seen = Image(_plain(measured, measured.measurement), affine, scan.source)
    # Coarse voxels show in the header. Blur and aliasing on the result's own grid do not.
    degrade = partial(_as_measured, measured) if seen.data.shape == measured.shape else None
    return align(as_guide(aux), seen, (measured.shape, affine), register, degrade), affine
