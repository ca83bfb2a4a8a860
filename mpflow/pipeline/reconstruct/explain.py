"""A scan as y = A x + noise, by the plan's operator."""

import attrs
import torch

from mpflow.errors import MpflowError
from mpflow.pipeline.reconstruct.plan import Plan
from mpflow.protocols import Acquisition, ForwardOperator, Measured, complete, overrides
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.levels import image_levels
from mpflow.scans.types import Image, Scan
from mpflow.solver.operators import adjoint_error, build_operator

_WRONG_ADJOINT = 1e-3  # a thousand times float32's rounding


def _on_its_own_grid(
    scan: Scan, plan: Plan, settings: Acquisition, device: torch.device
) -> Measured:
    name, generator = plan.operator_name, torch.Generator().manual_seed(plan.recipe.seed)
    if not isinstance(scan, Image):
        raise MpflowError(f"{scan.source}: the operator '{name}' takes one image")
    operator, device = build_operator(settings, scan.data.shape, generator, device)
    levels = image_levels(scan)
    y = torch.from_numpy(levels.data).to(device)
    if (made := operator.forward(y).shape) != y.shape:
        raise MpflowError(
            f"{scan.source}: the operator '{name}' turns {tuple(y.shape)} into {tuple(made)}, "
            "so it needs an `explain` method to reconstruct a scan"
        )
    scale, grid = (
        intensity_scale(operator.interpolate(y).cpu().numpy()),
        (scan.data.shape, scan.affine),
    )
    return Measured(operator, y, levels.noise, scale, *grid, levels.findings, offset=levels.offset)


def explain(scan: Scan, plan: Plan, device: torch.device) -> Measured:
    """What the plan states of the noise and the scale wins over what is estimated."""
    recipe, settings = plan.recipe, complete(Acquisition, plan.recipe.operator)
    measured = settings.explain(scan, device) or _on_its_own_grid(scan, plan, settings, device)
    operator, y = measured.operator, measured.measurement
    # Conjugate gradients on a wrong adjoint give a wrong image, and no error of their own.
    if not overrides(operator, ForwardOperator.prox):
        error = adjoint_error(operator, operator.adjoint(y), torch.Generator(y.device))
        if not error < _WRONG_ADJOINT:
            name = plan.operator_name
            raise MpflowError(
                f"the operator '{name}' has a wrong adjoint (relative error {error:.2g})"
            )
    noise = measured.noise if recipe.noise is None else recipe.noise
    measured = attrs.evolve(measured, noise=noise, scale=recipe.scale or measured.scale)
    if not measured.scale > 0:
        raise MpflowError(f"{scan.source}: it holds no signal")
    return measured
