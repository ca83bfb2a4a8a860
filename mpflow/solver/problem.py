"""An inverse problem, and the method that is to solve it."""

from functools import partial

import attrs
import torch
from torch import Tensor

from mpflow.protocols import (
    AuxGuidance,
    ForwardOperator,
    Prior,
    Sampler,
    Seeder,
    complete,
    complete_operator,
)
from mpflow.scans.contrasts import ANY
from mpflow.solver.operators import NOISE_FLOOR


@attrs.frozen(eq=False)
class Guide:
    """Another image of the head, on x's grid, with bright tissue near 1."""

    image: Tensor  # zero where it does not reach
    coverage: Tensor | None = None  # bool; None where it reaches everywhere
    contrast: str = ANY


@attrs.frozen(eq=False)
class Problem:
    """y = A x + noise, scaled so that bright tissue is near 1."""

    operator: ForwardOperator = attrs.field(converter=complete_operator)
    measurement: Tensor
    noise: float
    shape: tuple[int, ...]  # of x
    guides: tuple[Guide, ...] = ()  # the best first; views take turns with them
    contrast: str = ANY

    def has_phase(self, x: Tensor) -> bool:
        """Whether x, with any phase that the operator gives it, is shown as its magnitude."""
        return x.is_complex() or self.operator.is_kspace(self.measurement)

    def misfit(self, x: Tensor) -> float:
        """The RMS of A x − y over the numbers measured, in units of the noise."""
        residual = self.operator.forward(x).sub(self.measurement)
        share = float(torch.as_tensor(self.operator.sampled).float().mean())
        count = residual.numel() * share * (2 if residual.is_complex() else 1)
        return float(residual.norm()) / count**0.5 / max(self.noise, NOISE_FLOOR)


@attrs.frozen
class Method:
    """The part of a recipe that does the solving."""

    sampler: Sampler = attrs.field(converter=partial(complete, Sampler))  # type: ignore[misc]
    prior: Prior | None = None
    guidance: AuxGuidance | None = None
    seeder: Seeder | None = None
    views: int = 1
    samples: int = 1
    seed: int = 0
