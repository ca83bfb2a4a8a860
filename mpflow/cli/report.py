"""`mpflow report`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import mpflow
from mpflow.cli.console import progress_bar
from mpflow.cli.options import Device, Threads
from mpflow.threads import limit_threads


def report(
    result: Path,
    scan: Path,
    /,
    *,
    aux: Path | None = None,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Write one HTML page with the evidence for a result.

    Parameters
    ----------
    result
        An output of `mpflow reconstruct`, with its .mpflow.json beside it.
    scan
        The scan that it was made from.
    aux
        The aux that it was made with.
    output
        The page. By default RESULT_report.html.
    """
    limit_threads(threads)
    with progress_bar() as progress:
        page = mpflow.report(result, scan, aux, output, device=device, progress=progress)
    print(page)
