"""`mpflow evaluate`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import mpflow
from mpflow.cli.console import describe, print_table, progress_bar
from mpflow.cli.options import Threads
from mpflow.threads import limit_threads


def evaluate(
    truth: Path,
    /,
    *results: Path,
    output: Annotated[tuple[Path, ...], Parameter(name=["--output", "-o"], negative=())] = (),
    metric: Annotated[tuple[str, ...], Parameter(negative=())] = (),
    mask: Path | None = None,
    whole: Annotated[bool, Parameter(negative=())] = False,
    peak: float | None = None,
    truth_labels: Path | None = None,
    labels: Annotated[tuple[Path, ...], Parameter(negative=())] = (),
    recipe: str | None = None,
    changes: Annotated[tuple[str, ...], Parameter(name="--set", negative=())] = (),
    maps: Path | None = None,
    threads: Threads = None,
) -> None:
    """Score one or more results against the truth.

    Parameters
    ----------
    truth
        The sharp image.
    results
        Reconstructions on the truth's grid; each is a row of the table.
    output
        Also write the table to this .csv or .json file. May be repeated.
    metric
        A metric to give beside PSNR and SSIM, such as lpips or shafe. May be repeated.
    mask
        Score where this image is not zero. By default, inside the head.
    whole
        Score every voxel, background too.
    peak
        The data range. By default the truth's bright tissue, its 99.5th percentile.
    truth_labels
        The true label map, for Dice.
    labels
        A result's label map, from any segmenter. Give it once for each result, in their order.
    recipe
        The recipe that the scan was simulated with, for the measurement loss.
    changes
        Change a metric, as in shafe.backbone=NAME, or the recipe. May be repeated.
    maps
        A folder for the maps of SSIM, LPIPS and SHAFE, which show where a result is wrong.
    """
    limit_threads(threads)
    with progress_bar() as progress:
        evaluation = mpflow.evaluate(
            truth,
            results,
            output,
            metrics=metric,
            mask=mask,
            whole=whole,
            peak=peak,
            truth_labels=truth_labels,
            labels=labels,
            recipe=recipe,
            settings=changes,
            maps=maps,
            progress=progress,
        )
    print_table(evaluation.headings, evaluation.rows)
    region = evaluation.conditions["region"]
    print(f"region: {region}, {evaluation.voxels:,} voxels; range: {describe(evaluation.peak)}")
