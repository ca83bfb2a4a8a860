"""The `visit` job."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import torch

from mpflow.errors import MpflowError
from mpflow.numerics.device import choose_device
from mpflow.pipeline.failures import explaining_failures
from mpflow.pipeline.reconstruct.inputs import listed
from mpflow.pipeline.reconstruct.plan import choose_recipe, with_fitting_parts
from mpflow.pipeline.report.visit_page import render_visit_page
from mpflow.pipeline.visit.choice import EVERYTHING, Choice
from mpflow.pipeline.visit.making import make_all, updated, usable
from mpflow.pipeline.visit.order import plan_steps
from mpflow.pipeline.visit.placing import best_references, grid_of, place_series
from mpflow.pipeline.visit.result import RECORD, REPORT, VisitResult, earlier_files
from mpflow.pipeline.visit.series import Series, find_series, load_series, pick, with_contrasts
from mpflow.protocols import Progress, silent
from mpflow.recipe import SIDECAR_FORMAT, Recipe, RecipeSource, Settings, load_recipe, to_json
from mpflow.scans.atomic import check_outputs
from mpflow.scans.inputs import input_files
from mpflow.scans.types import Grid

Paths = str | Path | Sequence[str | Path]


def with_voxel(recipe: Recipe, voxel: float | None, choice: Choice) -> tuple[Recipe, float]:
    """The flag and the operators' setting `voxel` are one."""
    if recipe.operator is not None and not choice.named_operator:
        raise MpflowError("a visit infers each scan's operator, so its recipe must not name one")
    with_fitting_parts(recipe)  # so that parts that do not fit are refused before any work
    size = recipe.operator_settings.get("voxel", 1.0) if voxel is None else voxel
    if not isinstance(size, int | float) or not 0.01 <= size <= 100:
        raise MpflowError(f"the voxel size must be from 0.01 to 100 mm, not {size!r}")
    return load_recipe(recipe, {} if recipe.operator else {"operator": {"voxel": size}}), size


def _split_guides(
    series: Sequence[Series], paths: Sequence[Path]
) -> tuple[list[Series], list[Series]]:
    """The visit's own series, and those in these paths that can guide. Each path must give one."""
    own, guides = list(series), []
    for path in paths:
        files = {one.files[0].resolve() for one in find_series([path])}
        found = [one for one in series if one.files[0].resolve() in files]
        if all(one.left_out for one in found):
            raise MpflowError(f"{found[0].name}: {found[0].left_out}")
        guides += [one for one in found if not one.left_out and one not in guides]
        own = [one for one in own if one not in found]
    return own, guides


def _record(
    recipe: Recipe, series: Sequence[Series], reference: str, grid: Grid, contrasts: dict[str, Any]
) -> dict[str, Any]:
    inputs = [
        {"name": one.name, "contrast": one.label, "voxel_mm": one.voxel, "left_out": one.left_out}
        | ({} if one.left_out else {"transform": one.motion.tolist(), "notes": one.image.notes})
        for one in series
    ]
    return {
        "format": SIDECAR_FORMAT,
        "recipe": to_json(recipe),
        "reference": reference,
        "grid": {"shape": grid[0], "affine": grid[1].tolist()},
        "inputs": inputs,
        "contrasts": contrasts,
    }


@explaining_failures
def visit(
    paths: Paths,
    output: str | Path | None = None,
    *,
    reference: str | Path | None = None,
    voxel: float | None = None,
    contrasts: Mapping[str, str] | None = None,
    aux: Paths = (),
    choice: Choice = EVERYTHING,
    dry_run: bool = False,
    recipe: RecipeSource | None = None,
    settings: Settings = (),
    seed: int | None = None,
    samples: int | None = None,
    device: str | torch.device | None = None,
    progress: Progress = silent,
) -> VisitResult:
    """A sharp image of each contrast of one visit, all on one grid.

    `paths` are images, a BIDS `anat` folder or a DICOM study. `contrasts` corrects a series'
    contrast, as in {"series-5": "FLAIR"}. `aux` are further guides, such as a sharp scan from
    another visit. With `output`, the result is also saved there, with its report.
    """
    chosen, size = with_voxel(choose_recipe(recipe, settings, seed, samples), voxel, choice)
    own_device, given = choose_device(device), [*map(Path, listed(paths))]
    only_guides = [*map(Path, listed(aux))]
    found = with_contrasts(find_series([*given, *only_guides]), contrasts or {})
    inputs = input_files(file for one in found for file in one.files[: 1 if one.left_out else 2])
    if output is not None:
        labels = {one.label for one in found if not one.left_out} - {None}
        names = [RECORD, REPORT, *(f"{label}.nii.gz" for label in labels)]
        check_outputs([*(Path(output) / n for n in names), *earlier_files(Path(output))], inputs)
    series, extra = _split_guides(load_series(found, size), only_guides)
    first = None if reference is None else pick([*series, *extra], reference)
    if first is not None and (first.left_out or first in extra):
        cause = first.left_out or "--aux makes it only a guide"
        raise MpflowError(f"{first.name}: it cannot be the reference, as {cause}")
    if dry_run:
        name = (first or best_references(usable(series))[0]).name
    else:
        placed, name = place_series(usable(series), first, chosen.register, progress)
        series = updated(series, placed)
    anchor = pick(series, name).image
    grid = grid_of(anchor, size)
    beyond = [one for one in usable(series) if not one.tissue_within(grid)]
    series = updated(series, [one.leave_out(f"it lies outside {name}") for one in beyond])
    steps = plan_steps(usable(series), extra, grid, choice)
    if dry_run:
        plans = {
            s.label: {
                "stacks": [one.name for one in s.stacks],
                "resampled": s.sharp,
                "guides": s.guides,
            }
            for s in steps
        }
        return VisitResult(
            {}, {}, tuple(series), _record(chosen, series, name, grid, plans), inputs
        )

    made, series = make_all(steps, series, extra, name, grid, chosen, own_device, progress)
    result = VisitResult(
        {label: attrs.evolve(one.image, forms=anchor.forms) for label, one in made.items()},
        {label: one.std for label, one in made.items() if one.std is not None},
        tuple(series),
        _record(chosen, series, name, grid, {label: one.record for label, one in made.items()}),
        inputs,
    )
    if output is not None:
        result.save(output, {REPORT: render_visit_page(result, extra)})
    return result
