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
    scans: list[Path],
    /,
    *,
    aux: Annotated[tuple[Path, ...], Parameter(negative=())] = (),
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Write one HTML page with the evidence for a result or a visit.

    Parameters
    ----------
    result
        An output of `mpflow reconstruct`, with its .mpflow.json beside it, or the folder
        or an image of a visit that `mpflow visit` or `mpflow cohort` wrote.
    scans
        The scans that it was made from, as they were given then.
    aux
        A guide that it was made with. May be repeated.
    output
        The page. By default RESULT_report.html, or a visit's own report.
    """
    limit_threads(threads)
    with progress_bar() as progress:
        page = mpflow.report(result, scans, aux, output, device=device, progress=progress)
    print(page)
