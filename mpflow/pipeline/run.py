"""Solving a loaded case with a recipe."""

import numpy as np
import torch

from mpflow.errors import MpflowError
from mpflow.numerics.problem import Method
from mpflow.numerics.solver import solve
from mpflow.pipeline.case import Case
from mpflow.pipeline.result import Reconstruction
from mpflow.protocols import Progress, silent
from mpflow.recipe import Recipe


def _method(recipe: Recipe) -> Method:
    if recipe.sampler is None:
        raise MpflowError('the recipe has no sampler; begin it with extends = "default"')
    if recipe.guidance is not None and not getattr(recipe.sampler, "uses_guidance", True):
        raise MpflowError("the recipe's sampler takes no guidance; add --set guidance=none")
    parts = recipe.prior, recipe.guidance, recipe.seeder
    return Method(recipe.sampler, *parts, recipe.views, recipe.samples)


def run_case(case: Case, recipe: Recipe, progress: Progress = silent) -> Reconstruction:
    """Solve a case that is already loaded; several recipes can share one."""
    problem, phase = case.problem, case.measured.phase
    generator = torch.Generator(problem.measurement.device).manual_seed(recipe.seed)
    x, std = solve(problem, _method(recipe.for_operator(case.operator_name)), generator, progress)
    if not x.sum().isfinite():
        raise MpflowError("the sampler diverged; its step size or guidance weight is too large")
    if std is not None and not std.any():
        raise MpflowError("this recipe gives the same image at every draw; use --recipe draw")
    offset, phased = case.measured.offset, None
    if problem.measurement.is_complex():
        signed = x + offset / case.measured.scale
        phased = case.in_scan_units(signed * (1 + 0j if phase is None else phase))
        data = np.abs(phased)
    else:
        data = case.in_scan_units(x)
        if problem.measurement.min() >= 0:  # it was a magnitude image
            data.clip(min=0, out=data)
        data += np.float32(offset)
    spread = None if std is None else case.in_scan_units(std)
    return Reconstruction(data, spread, phased, recipe, case, x)
