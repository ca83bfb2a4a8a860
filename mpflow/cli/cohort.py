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
    voxel: float | None = None,
    dry_run: Annotated[bool, Parameter(negative=())] = False,
    recipe: RecipeName = None,
    changes: Changes = (),
    seed: Seed = None,
    samples: int | None = None,
    scheduler: str | None = None,
    workers: Count = None,
    threads: Annotated[Count, Parameter(alias=["--n_cpus", "--nprocs"])] = None,
    device: Device = None,
) -> None:
    """Reconstruct every visit of a BIDS dataset. The same command resumes.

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
        Write only these contrasts, such as t2 flair. The others still guide.
    aux_contrast
        The only contrast that may guide, or none. By default those that add the most.
    voxel
        The size of the results' voxels in mm. By default 1.
    dry_run
        Only print what would be made, what would guide it, and what would be passed over.
    samples
        Average this many posterior draws, and write their standard deviation too.
    scheduler
        A Dask scheduler's address, as tcp://host:8786. By default, workers on this machine.
    workers
        How many visits to work on at once here. By default one a core, as memory allows.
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
            voxel=voxel,
            dry_run=dry_run,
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
    for outcome in sorted(outcomes, key=lambda outcome: outcome.scan) if dry_run else outcomes:
        facts = [note.removeprefix(f"{outcome.scan}: ") for note in outcome.notes]
        if outcome.status == "planned":
            guides = [Path(guide).name for guide in (outcome.aux or "").split(", ") if guide]
            facts.insert(0, f"gives {Path(str(outcome.result)).name}")
            facts += [f"it is guided by {' or '.join(guides)}"] if guides else []
        if outcome.status != "done":
            print(f"{outcome.status}: {outcome.scan}: {'; '.join(facts)}")
    counts = Counter(outcome.status for outcome in outcomes)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    reused = sum(outcome.reused for outcome in outcomes)
    end = "This was a dry run: nothing was written."
    end = end if dry_run else f"Look at {output_dir / 'summary.html'}"
    print(f"{tally} ({reused} kept from an earlier run). {end}")
    if counts["failed"]:
        names = [Path(o.scan).name for o in outcomes if o.status == "failed"]
        raise MpflowError(f"failed: {', '.join(names[:5])}{' and more' * (len(names) > 5)}")
