"""From a dataset to its outcomes: plan, reuse what is done, run the rest, and summarise."""

from collections.abc import Generator, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import attrs

from mpflow.data.bids import anat_folders
from mpflow.errors import MpflowError, require
from mpflow.numerics.device import choose_device
from mpflow.pipeline.cohort.derivatives import Derivatives
from mpflow.pipeline.cohort.listing import check_contrasts, list_visit
from mpflow.pipeline.cohort.outcome import Outcome
from mpflow.pipeline.cohort.summary import worst_first, write_summary
from mpflow.pipeline.cohort.task import Task
from mpflow.pipeline.cohort.workers import connect, local_cluster, run_each, share_cores
from mpflow.pipeline.failures import explaining_failures
from mpflow.pipeline.reconstruct.plan import choose_recipe, with_fitting_parts
from mpflow.pipeline.reconstruct.provenance import file_hashes
from mpflow.pipeline.visit.choice import Choice
from mpflow.pipeline.visit.job import with_voxel
from mpflow.pipeline.visit.labels import contrast_of_label
from mpflow.pipeline.visit.result import RECORD
from mpflow.protocols import Progress, silent
from mpflow.recipe import RecipeSource, Settings
from mpflow.scans.contrasts import ANY, NAMES, contrast_name
from mpflow.scans.signals import cleanup_before_termination

Labels = str | Sequence[str]


def _listed(labels: Labels) -> list[str]:
    return [labels] if isinstance(labels, str) else list(labels)


def _with_earlier_contrasts(task: Task) -> Task:
    """A visit's images are written together, so those of an earlier run are made again too."""
    present = {contrast_of_label(label) for label in task.folders.labels_made(task.anat)}
    wanted = set(task.choice.contrasts or NAMES) - {ANY}
    if not task.listing.scans or not (others := sorted(present - wanted)):
        return task
    if task.folders.record(task.anat).get("cohort_settings") != task.settings:
        raise MpflowError(
            f"{task.folders.path(task.anat, RECORD).parent}: its {' and '.join(others)} had other "
            "settings, and a visit's images are made together; choose a new output folder, or "
            f"use --contrast {' '.join(sorted({*task.choice.contrasts, *present}))}"
        )
    choice = attrs.evolve(task.choice, contrasts=(*sorted(wanted), *others))
    return attrs.evolve(task, choice=choice, listing=list_visit(task.anat, choice))


def _kept(task: Task) -> list[Outcome] | None:
    """The outcomes of a visit that needs no work."""
    if not task.listing.scans:
        return []
    earlier = task.earlier()
    return earlier and [attrs.evolve(outcome, reused=True) for outcome in earlier]


def _run(
    tasks: list[Task], scheduler: Any, workers: int | None, threads: int | None
) -> Generator[list[Outcome], None, None]:
    pending = []
    for task in tasks:
        if (kept := _kept(task)) is None:
            pending.append(task)
            continue
        outcomes = task.with_passed_over(kept)
        idle = all(outcome.status == "skipped" for outcome in outcomes)
        if not (idle and task.folders.labels_made(task.anat)):  # those results stay listed
            task.log([attrs.evolve(outcome, reused=False) for outcome in kept])
        yield outcomes
    if not pending:
        return
    source: Any = nullcontext(scheduler)
    if scheduler is None:
        source = local_cluster(*share_cores(len(pending), workers, threads))
    with source as cluster, connect(cluster) as client:
        for task, answer in run_each(client, Task.run, pending):
            if isinstance(answer, BaseException):
                cause = f"Dask could not run it: {type(answer).__name__}: {answer}"
                if isinstance(answer, require("distributed", "cohort").KilledWorker):
                    cause = "its worker died each time, as when memory runs out"
                task.log(answer := task.failure(cause))
            yield task.with_passed_over(answer)


@explaining_failures
def cohort(
    dataset: str | Path,
    output: str | Path,
    *,
    participants: Labels = (),
    sessions: Labels = (),
    contrasts: Labels = (),
    aux_contrast: str | None = None,
    voxel: float | None = None,
    dry_run: bool = False,
    recipe: RecipeSource | None = None,
    settings: Settings = (),
    seed: int | None = None,
    samples: int | None = None,
    scheduler: Any = None,
    workers: int | None = None,
    threads: int | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    """Write BIDS derivatives and a summary. Returns an outcome for each scan, worst first.

    A visit that fails raises nothing. `scheduler` is a Dask address or cluster. Without one,
    `workers` new processes share `threads`, so a script needs `if __name__ == "__main__":`.
    A dry run writes nothing, and gives the scans that it would use the status "planned".
    """
    if scheduler is not None and (workers or threads):
        raise MpflowError("a scheduler brings its own workers; drop --workers and --threads")
    if any(count is not None and count < 1 for count in (workers, threads)):
        raise MpflowError("workers and threads must be at least 1")
    if scheduler is None and choose_device(device).type == "cuda":
        workers = workers or 1  # each would size its batches to the whole GPU
    require("distributed", "cohort")
    chosen = choose_recipe(recipe, settings, seed, samples)
    folders = Derivatives(Path(dataset).resolve(), Path(output).resolve())
    wanted = tuple(contrast_name(name) for name in _listed(contrasts))
    choice = Choice(wanted, aux_contrast and contrast_name(aux_contrast), bool(chosen.operator))
    _, size = with_voxel(chosen, voxel, choice)
    file_hashes(with_fitting_parts(chosen))  # so that missing weights do not fail each visit
    visits = anat_folders(folders.dataset, _listed(participants), _listed(sessions))
    check_contrasts(visits, choice)
    folders.check()
    shared = folders, chosen, choice, float(size), device
    tasks = [_with_earlier_contrasts(Task(v, list_visit(v, choice), *shared)) for v in visits]

    outcomes: list[Outcome] = []
    if dry_run:
        for done, task in enumerate(tasks, 1):
            kept = _kept(task)
            outcomes += task.with_passed_over(task.plan() if kept is None else kept)
            progress("visits", done, len(tasks))
        return worst_first(outcomes)
    folders.create()
    with cleanup_before_termination():
        try:
            with closing(_run(tasks, scheduler, workers, threads)) as finished:
                for done, of_visit in enumerate(finished, 1):
                    outcomes += of_visit
                    progress("visits", done, len(tasks))
        finally:
            for task in tasks:
                task.sweep()
            write_summary(folders.root)
    return worst_first(outcomes)
