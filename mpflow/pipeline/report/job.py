"""The report of a result that is already saved."""

import json
from pathlib import Path

import attrs
import numpy as np
import torch

from mpflow.errors import MpflowError
from mpflow.numerics.device import choose_device
from mpflow.pipeline.failures import explaining_failures
from mpflow.pipeline.reconstruct.case import load_case
from mpflow.pipeline.reconstruct.files import is_report, report_path, sidecar_path
from mpflow.pipeline.reconstruct.plan import resolve
from mpflow.pipeline.reconstruct.run import run_case
from mpflow.pipeline.report.page import render_page
from mpflow.protocols import Progress, silent
from mpflow.recipe import load_recipe
from mpflow.scans.atomic import atomic, check_outputs
from mpflow.scans.read import Source, read_image, read_scan

_SAME = 0.02  # RMS, of bright tissue; another processor or device rounds differently


@explaining_failures
def report(
    result: str | Path,
    scan: Source,
    aux: Source | None = None,
    output: str | Path | None = None,
    *,
    device: str | torch.device | None = None,
    progress: Progress = silent,
) -> Path:
    """Write the page for a result of `reconstruct`, by default as RESULT_report.html.

    The run is repeated from its sidecar, which also proves that these are the files it came from.
    """
    result, sidecar = Path(result), sidecar_path(Path(result))
    page = report_path(result) if output is None else Path(output)
    stored, recipe = read_image(result), load_recipe(sidecar)
    check_outputs([page], [result, sidecar, scan, aux, *recipe.files()])
    if page.exists() and page.suffix.lower() not in (".html", ".htm") and not is_report(page):
        raise MpflowError(f"{page}: it exists, and is not a report; choose a name ending in .html")
    inferred = json.loads(sidecar.read_bytes()).get("inferred", {})
    if ("aux_contrast" in inferred) != (aux is not None):
        raise MpflowError(f"{result}: it was made with{'' if aux is None else 'out'} an aux")
    guides = [] if aux is None else [read_image(aux)]
    read = read_scan(scan, recipe.layout, guides[0].data.shape if guides else None)
    plan = resolve(recipe, read, guides, inferred.get("contrast"), inferred.get("aux_contrast"))
    case = load_case(plan, read, guides, choose_device(device))
    again, names = run_case(case, plan, progress), [image.source for image in (read, *guides)]
    alike = stored.data.shape == again.data.shape and (
        np.sqrt(np.mean((stored.data - again.data) ** 2)) < _SAME * case.output.scale
    )
    if not alike:
        raise MpflowError(f"{result}: it was not made from {' and '.join(names)}")
    text = render_page(attrs.evolve(again, data=stored.data), case, names, progress)
    with atomic(page) as [draft]:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
    return page
