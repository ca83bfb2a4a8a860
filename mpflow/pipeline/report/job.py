"""The report of a result or a visit that is already saved."""

import os
from pathlib import Path

import torch

from mpflow.errors import MpflowError
from mpflow.numerics.device import choose_device
from mpflow.pipeline.failures import explaining_failures
from mpflow.pipeline.reconstruct.files import is_report, report_path
from mpflow.pipeline.reconstruct.inputs import Sources, listed
from mpflow.pipeline.report.stored_result import result_page
from mpflow.pipeline.report.stored_visit import find_record, visit_page
from mpflow.pipeline.visit.result import RECORD, REPORT
from mpflow.pipeline.visit.series import find_series
from mpflow.protocols import Progress, silent
from mpflow.scans.atomic import atomic, check_outputs


@explaining_failures
def report(
    result: str | Path,
    scan: Sources,
    aux: Sources | None = None,
    output: str | Path | None = None,
    *,
    device: str | torch.device | None = None,
    progress: Progress = silent,
) -> Path:
    """Write the page for a result of `reconstruct`, or for a visit of `visit` or `cohort`.

    `scan` and `aux` are what that job was given, and other files are refused. By default the page
    is RESULT_report.html, or the visit's own report.
    """
    result, inputs = Path(result), [*listed(scan), *listed(aux)]
    if not result.exists():
        raise MpflowError(f"{result}: no such file or folder")
    visit = find_record(result)
    usual = visit.with_name(visit.name.replace(RECORD, REPORT)) if visit else report_path(result)
    page = usual if output is None else Path(output)
    check_outputs([page], [result, *inputs])
    if page.exists() and page.suffix.lower() not in (".html", ".htm") and not is_report(page):
        raise MpflowError(f"{page}: it exists, and is not a report; choose a name ending in .html")
    if not visit:
        text = result_page(result, scan, aux, choose_device(device), progress)
    elif paths := [Path(path) for path in inputs if isinstance(path, str | os.PathLike)]:
        text = visit_page(visit, find_series(paths))
    else:
        raise MpflowError(f"{result}: a visit's report needs the paths of its inputs")
    with atomic(page) as [draft]:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
    return page
