"""Bringing the aux onto the grid of the result."""

import attrs
import numpy as np

from mpflow.errors import MpflowError
from mpflow.numerics.operators import interpolate
from mpflow.protocols import Measured
from mpflow.scans.registration import Aligned, align
from mpflow.scans.types import Image, Scan


def central(shape: tuple[int, ...], part: tuple[int, ...]) -> tuple[slice, ...]:
    """The part of a volume that the result keeps. Index n // 2 stays the centre."""
    return tuple(
        slice(n // 2 - m // 2, n // 2 - m // 2 + m) for n, m in zip(shape, part, strict=True)
    )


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
    if not isinstance(scan, Image):
        plain = interpolate(measured.operator, measured.measurement).abs().cpu().numpy()
        scan = Image(plain[central(plain.shape, measured.shape)], affine, scan.source)
    return align(aux, scan, (measured.shape, affine), register), affine
