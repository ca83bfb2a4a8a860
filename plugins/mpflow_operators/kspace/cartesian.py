"""Undersampled Cartesian k-space."""

import attrs
import torch
from attrs.validators import and_, ge, le, optional

from mpflow.protocols import FALLBACK, ForwardOperator, Measured
from mpflow.toolkit import KSpace, MpflowError, Scan, Shape
from mpflow_operators.kspace.coils.multi_coil import MultiCoil, ring_of_coils
from mpflow_operators.kspace.explain import explain_kspace
from mpflow_operators.kspace.masks import Pattern, sampling_mask
from mpflow_operators.kspace.single_coil import SingleCoil

_CENTRE_SHARE = 0.32  # of the kept columns; fastMRI keeps a centre of 8% at 4× and of 4% at 8×


@attrs.frozen
class Cartesian:
    """Cartesian k-space of each slice. A scan brings its own mask and coils."""

    mask: Pattern = "random"
    """To simulate: whole columns at random or evenly spaced, or single points."""
    acceleration: float = attrs.field(default=4.0, validator=ge(1))
    """To simulate: one in this many samples is kept."""
    centre: float | None = attrs.field(default=None, validator=optional([ge(0), le(1)]))
    """To simulate: the fully sampled share of the columns. By default fastMRI's, 8% at 4×."""
    coils: int = attrs.field(default=1, validator=and_(ge(1), le(128)))
    """To simulate: one coil sees a real image; several see it with a smooth phase."""

    extras = ("coil_maps",)

    def build(self, shape: Shape, generator: torch.Generator) -> ForwardOperator:
        centre = _CENTRE_SHARE / self.acceleration if self.centre is None else self.centre
        mask = sampling_mask(shape[:2], self.mask, self.acceleration, centre, generator)[..., None]
        if self.coils == 1:
            return SingleCoil(mask)
        return MultiCoil(mask, ring_of_coils(shape[:2], self.coils, generator))

    def recognises(self, scan: Scan) -> float:
        return FALLBACK * isinstance(scan, KSpace)

    def explain(self, scan: Scan, device: torch.device) -> Measured:
        if not isinstance(scan, KSpace):
            raise MpflowError(f"{scan.source}: the operator 'kspace' takes k-space, not an image")
        return explain_kspace(scan, device)
