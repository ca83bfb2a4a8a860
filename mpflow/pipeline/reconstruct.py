"""The main job."""

from pathlib import Path

import torch

from mpflow.errors import MpflowError
from mpflow.numerics.device import choose_device
from mpflow.numerics.problem import Method
from mpflow.numerics.solver import solve
from mpflow.pipeline.case import Case, load_case
from mpflow.pipeline.result import Reconstruction, sidecar_path, std_path
from mpflow.protocols import Progress, silent
from mpflow.recipe import Recipe, RecipeSource, Settings, load_recipe
from mpflow.scans.atomic import check_outputs
from mpflow.scans.read import Source


def choose_recipe(
    recipe: RecipeSource | None, settings: Settings, seed: int | None, samples: int | None
) -> Recipe:
    """The default gives one answer whatever the seed, so several samples call for "draw"."""
    flags = {"seed": seed, "samples": samples}
    chosen = load_recipe(recipe or ("draw" if (samples or 1) > 1 else "default"), settings)
    return load_recipe(chosen, {key: value for key, value in flags.items() if value is not None})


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
    fit, phased = problem.misfit(x), None
    if problem.measurement.is_complex():
        phased = case.in_scan_units(x * (1 + 0j if phase is None else phase))
    if x.is_complex():
        x = x.abs()
    elif phased is not None or problem.measurement.min() >= 0:  # it was a magnitude image
        x = x.clamp_(min=0)
    spread = None if std is None else case.in_scan_units(std)
    return Reconstruction(case.in_scan_units(x), spread, phased, fit, recipe, case)


def reconstruct(
    scan: Source,
    aux: Source | None = None,
    output: str | Path | None = None,
    *,
    contrast: str | None = None,
    aux_contrast: str | None = None,
    recipe: RecipeSource | None = None,
    settings: Settings = (),
    seed: int | None = None,
    samples: int | None = None,
    layout: str | None = None,
    device: str | torch.device | None = None,
    progress: Progress = silent,
) -> Reconstruction:
    """A sharp image from a scan and, if given, a second contrast of the same head.

    `scan` and `aux` are paths, nibabel images or arrays. With `output`, the result is also saved.
    `settings` change the recipe: `key=value` texts, or a nested mapping.
    """
    chosen = choose_recipe(recipe, settings, seed, samples)
    if output is not None:
        path = Path(output)
        check_outputs([path, sidecar_path(path), std_path(path)], [scan, aux])
    generator = torch.Generator(choose_device(device)).manual_seed(chosen.seed)
    case = load_case(scan, aux, chosen, generator, contrast, aux_contrast, layout)
    result = run_case(case, chosen, progress)
    if output is not None:
        result.save(output)
    return result
