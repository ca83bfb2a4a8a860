"""An inverse problem, and the method that is to solve it."""

import attrs
import torch
from torch import Tensor

from mpflow.numerics.operators import NOISE_FLOOR
from mpflow.protocols import AuxGuidance, ForwardOperator, Prior, Sampler, Seeder
from mpflow.scans.contrasts import ANY


@attrs.frozen(eq=False)
class Problem:
    """y = A x + noise, scaled so that bright tissue is near 1."""

    operator: ForwardOperator
    measurement: Tensor
    noise: float
    shape: tuple[int, ...]  # of x
    aux: Tensor | None = None  # on x's grid, scaled likewise, zero where it does not reach
    coverage: Tensor | None = None  # bool; an aux without one covers everything
    contrast: str = ANY
    aux_contrast: str = ANY

    def misfit(self, x: Tensor) -> float:
        """The RMS of A x − y over the numbers measured, in units of the noise."""
        residual = self.operator.forward(x).sub(self.measurement)
        share = float(torch.as_tensor(getattr(self.operator, "sampled", 1)).float().mean())
        count = residual.numel() * share * (2 if residual.is_complex() else 1)
        return float(residual.norm()) / count**0.5 / max(self.noise, NOISE_FLOOR)


@attrs.frozen
class Method:
    """The part of a recipe that does the solving."""

    sampler: Sampler
    prior: Prior | None = None
    guidance: AuxGuidance | None = None
    seeder: Seeder | None = None
    views: int = 1
    samples: int = 1

    @property
    def uses_prior(self) -> bool:
        return getattr(self.sampler, "uses_prior", True)
