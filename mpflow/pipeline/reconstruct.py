"""The main job."""

from pathlib import Path

import attrs
import torch

from mpflow.errors import MpflowError
from mpflow.numerics.device import choose_device
from mpflow.pipeline.case import load_case
from mpflow.pipeline.failures import explaining_failures
from mpflow.pipeline.page import render_page
from mpflow.pipeline.result import Reconstruction
from mpflow.pipeline.result_files import check_result_files, report_path
from mpflow.pipeline.run import run_case
from mpflow.protocols import Progress, silent
from mpflow.recipe import Recipe, RecipeSource, Settings, load_recipe
from mpflow.scans.inputs import input_files
from mpflow.scans.read import Source


def choose_recipe(
    recipe: RecipeSource | None, settings: Settings, seed: int | None, samples: int | None
) -> Recipe:
    """The default gives one answer whatever the seed, so several samples call for "draw"."""
    flags = {"seed": seed, "samples": samples}
    chosen = load_recipe(recipe or ("draw" if (samples or 1) > 1 else "default"), settings)
    return load_recipe(chosen, {key: value for key, value in flags.items() if value is not None})


@explaining_failures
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
    report: bool = False,
    device: str | torch.device | None = None,
    progress: Progress = silent,
) -> Reconstruction:
    """A sharp image from a scan and, if given, a second contrast of the same head.

    `scan` and `aux` are paths, nibabel images or arrays. With `output`, the result is also saved.
    `settings` change the recipe: `key=value` texts, or a nested mapping.
    `report` also writes OUT_report.html.
    """
    chosen = choose_recipe(recipe, settings, seed, samples)
    stated = {"contrast": contrast, "aux_contrast": aux_contrast, "layout": layout}
    chosen = attrs.evolve(chosen, **{key: value for key, value in stated.items() if value})  # type: ignore[arg-type]
    if output is None and report:
        raise MpflowError("a report is written beside the output, so it needs one")
    inputs = input_files([scan, aux])
    if output is not None:
        path, page = Path(output), report_path(Path(output))
        check_result_files(path, chosen, [page] if report else [], inputs)
    generator = torch.Generator(choose_device(device)).manual_seed(chosen.seed)
    case = load_case(scan, aux, chosen, generator, contrast, aux_contrast)
    result = attrs.evolve(run_case(case, chosen, progress), inputs=inputs)
    if output is not None:
        result.save(path, {page: render_page(result, progress)} if report else None)
    return result
