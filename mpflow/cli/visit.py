"""`mpflow visit`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import mpflow
from mpflow.cli.console import progress_bar
from mpflow.cli.options import Changes, Device, RecipeName, Seed, Threads
from mpflow.errors import MpflowError
from mpflow.pipeline.visit.summary import summary_lines
from mpflow.threads import limit_threads


def visit(
    paths: list[Path],
    /,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    reference: str | None = None,
    voxel: float | None = None,
    contrast: Annotated[tuple[str, ...], Parameter(negative=())] = (),
    aux: Annotated[tuple[Path, ...], Parameter(negative=())] = (),
    dry_run: Annotated[bool, Parameter(negative=())] = False,
    recipe: RecipeName = None,
    changes: Changes = (),
    seed: Seed = None,
    samples: int | None = None,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Make a sharp image of each contrast of one visit, all on one grid.

    Parameters
    ----------
    paths
        NIfTI images, a BIDS anat folder, or a DICOM study as it was exported.
    output
        A folder for the images, their transforms and report.html.
    reference
        The input whose position and field of view the results take: a file, or a name such as
        series-5. By default the sharpest that covers the brain.
    voxel
        The size of the results' voxels in mm. By default 1.
    contrast
        Correct an input's contrast, as in series-5=FLAIR, scan.nii=ce-gad_T1w or series-7=none.
    aux
        A further guide, such as a sharp scan from another visit. May be repeated.
    dry_run
        Only print what would be used, what would guide what, and what would be left out.
    samples
        Average this many posterior draws, and write their standard deviation too.
    """
    if output is None and not dry_run:
        raise MpflowError("name a folder for the results, as in -o out")
    if wrong := [text for text in contrast if "=" not in text]:
        raise MpflowError(
            f"--contrast takes INPUT=CONTRAST, as in series-5=FLAIR, not {wrong[0]!r}"
        )
    limit_threads(threads)
    from mpflow.numerics.device import reuse_freed_memory

    reuse_freed_memory()
    with progress_bar() as progress:
        result = mpflow.visit(
            paths,
            output,
            reference=reference,
            voxel=voxel,
            contrasts=dict(text.rpartition("=")[::2] for text in contrast),
            aux=aux,
            dry_run=dry_run,
            recipe=recipe,
            settings=changes,
            seed=seed,
            samples=samples,
            device=device,
            progress=progress,
        )
    print(*summary_lines(result.record), sep="\n")
    print(
        "This was a dry run: nothing was written." if dry_run else f"Look at {output}/report.html"
    )
