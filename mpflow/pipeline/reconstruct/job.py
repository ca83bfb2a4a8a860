"""The main job."""

from pathlib import Path

import attrs
import torch

from mpflow.errors import MpflowError
from mpflow.numerics.device import choose_device
from mpflow.pipeline.failures import explaining_failures
from mpflow.pipeline.reconstruct.case import load_case
from mpflow.pipeline.reconstruct.files import check_result_files, report_path
from mpflow.pipeline.reconstruct.inputs import Sources, listed, read_inputs
from mpflow.pipeline.reconstruct.plan import choose_recipe, resolve
from mpflow.pipeline.reconstruct.result import Reconstruction
from mpflow.pipeline.reconstruct.run import run_case
from mpflow.pipeline.report.page import render_page
from mpflow.protocols import Progress, silent
from mpflow.recipe import RecipeSource, Settings
from mpflow.scans.inputs import input_files


@explaining_failures
def reconstruct(
    scan: Sources,
    aux: Sources | None = None,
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

    `scan` and `aux` are paths, nibabel images or arrays. `scan` may be a list of stacks of one
    contrast, and `aux` a list of guides. With `output`, the result is also saved.
    `settings` change the recipe: `key=value` texts, or a nested mapping.
    `report` also writes OUT_report.html.
    """
    chosen = choose_recipe(recipe, settings, seed, samples)
    chosen = attrs.evolve(chosen, layout=layout or chosen.layout)
    if output is None and report:
        raise MpflowError("a report is written beside the output, so it needs one")
    inputs = input_files([*listed(scan), *listed(aux)])
    page = report_path(Path(output)) if output is not None and report else None
    if output is not None:
        check_result_files(Path(output), chosen, [page] if page else [], inputs)
    own_device = choose_device(device)
    read, guides = read_inputs(scan, aux, chosen, contrast)
    plan = resolve(chosen, read, guides, contrast, aux_contrast)
    case = load_case(plan, read, guides, own_device)
    result = attrs.evolve(run_case(case, plan, progress), inputs=inputs)
    if output is not None:
        texts = {page: render_page(result, case, read, guides, progress)} if page else None
        result.save(output, texts)
    return result
