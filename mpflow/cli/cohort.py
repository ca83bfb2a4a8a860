"""`mpflow cohort`."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

import mpflow
from mpflow.cli.console import progress_bar
from mpflow.cli.options import Changes, Device, RecipeName, Seed
from mpflow.errors import MpflowError

Several = Annotated[tuple[str, ...], Parameter(negative=(), consume_multiple=True)]
Count = Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=1024))]


def cohort(
    bids_dir: Path,
    output_dir: Path,
    analysis_level: Literal["participant"],
    /,
    *,
    participant_label: Annotated[Several, Parameter(alias="--participant_label")] = (),
    session_label: Annotated[Several, Parameter(alias="--session_label")] = (),
    contrast: Several = (),
    aux_contrast: str | None = None,
    recipe: RecipeName = None,
    changes: Changes = (),
    seed: Seed = None,
    samples: int | None = None,
    scheduler: str | None = None,
    workers: Count = None,
    threads: Annotated[Count, Parameter(alias=["--n_cpus", "--nprocs"])] = None,
    device: Device = None,
) -> None:
    """Reconstruct every coarse scan of a BIDS dataset. The same command resumes.

    Parameters
    ----------
    bids_dir
        The dataset.
    output_dir
        A folder for the BIDS derivatives, summary.tsv and summary.html.
    analysis_level
        As the BIDS-App convention has it.
    participant_label
        Only these subjects, with or without "sub-".
    session_label
        Only these sessions, with or without "ses-".
    contrast
        Only scans of these contrasts, such as t2 flair.
    aux_contrast
        The contrast that guides, or none. By default the visit's sharpest other scan.
    samples
        Average this many posterior draws, and write their standard deviation too.
    scheduler
        A Dask scheduler's address, as tcp://host:8786. By default, workers on this machine.
    workers
        How many scans to work on at once here. By default one a core, as memory allows.
    threads
        CPU threads, shared among the workers. By default one for each core.
    """
    with progress_bar() as progress:
        outcomes = mpflow.cohort(
            bids_dir,
            output_dir,
            participants=participant_label,
            sessions=session_label,
            contrasts=contrast,
            aux_contrast=aux_contrast,
            recipe=recipe,
            settings=changes,
            seed=seed,
            samples=samples,
            scheduler=scheduler,
            workers=workers,
            threads=threads,
            device=device,
            progress=progress,
        )
    for outcome in outcomes:
        if outcome.notes:
            why = "; ".join(outcome.notes).removeprefix(f"{outcome.scan}: ")
            print(f"{outcome.status}: {outcome.scan}: {why}")
    counts = Counter(outcome.status for outcome in outcomes)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    reused = sum(outcome.reused for outcome in outcomes)
    print(f"{tally} ({reused} kept from an earlier run). Look at {output_dir / 'summary.html'}")
    if counts["failed"]:
        names = [Path(o.scan).name for o in outcomes if o.status == "failed"]
        raise MpflowError(f"failed: {', '.join(names[:5])}{' and more' * (len(names) > 5)}")
