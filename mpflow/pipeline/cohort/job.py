"""From a dataset to its outcomes: plan, reuse what is done, run the rest, and summarise."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import attrs

from mpflow.data.bids import choose_visits
from mpflow.errors import MpflowError, require
from mpflow.numerics.device import choose_device
from mpflow.pipeline.cohort.derivatives import Derivatives
from mpflow.pipeline.cohort.outcome import Outcome, read_outcome
from mpflow.pipeline.cohort.pairs import COARSE_MM, Choice, Pair, check_contrasts, pair_scans
from mpflow.pipeline.cohort.summary import worst_first, write_summary
from mpflow.pipeline.cohort.task import Task, method_of
from mpflow.pipeline.cohort.workers import connect, local_cluster, run_each, share_cores
from mpflow.pipeline.failures import explaining_failures
from mpflow.pipeline.reconstruct.plan import choose_recipe
from mpflow.protocols import Progress, silent
from mpflow.recipe import RecipeSource, Settings
from mpflow.scans.contrasts import contrast_name
from mpflow.scans.signals import cleanup_before_termination

Labels = str | Sequence[str]


def _listed(labels: Labels) -> list[str]:
    return [labels] if isinstance(labels, str) else list(labels)


def _start_afresh(plan: dict[Path, list[Pair]], folders: Derivatives) -> Iterator[Outcome]:
    """Forget these visits' old failures, and note each visit that has nothing to do."""
    for anat, pairs in plan.items():
        for path in folders.log(anat).glob("*.json"):
            if (old := read_outcome(path)) is None or old.result is None:
                path.unlink(missing_ok=True)
        if not pairs:
            note = "it has no coarse scan of the chosen contrasts"
            yield (skipped := Outcome("skipped", folders.source_name(anat), notes=(note,)))
            if not any(folders.log(anat).glob("*.json")):
                skipped.write(folders.log(anat) / "skipped.json")


def _run(
    tasks: list[Task], scheduler: Any, workers: int | None, threads: int | None
) -> Generator[Outcome, None, None]:
    clash = Counter(task.image for task in tasks)
    pending = []
    for task in tasks:
        if clash[task.image] > 1:
            yield task.fail("it is there both as .nii and as .nii.gz; keep one")
        elif earlier := task.earlier():
            yield attrs.evolve(earlier, reused=True)
        else:
            pending.append(task)
    if not pending:
        return
    source: Any = nullcontext(scheduler)
    if scheduler is None:
        source = local_cluster(*share_cores(len(pending), workers, threads))
    with source as cluster, connect(cluster) as client:
        for task, answer in run_each(client, Task.run, pending):
            if isinstance(answer, require("distributed", "cohort").KilledWorker):
                yield task.fail("its worker died each time, as when memory runs out")
            elif isinstance(answer, BaseException):
                yield task.fail(f"Dask could not run it: {type(answer).__name__}: {answer}")
            else:
                yield answer


@explaining_failures
def cohort(
    dataset: str | Path,
    output: str | Path,
    *,
    participants: Labels = (),
    sessions: Labels = (),
    contrasts: Labels = (),
    aux_contrast: str | None = None,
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
    """Write BIDS derivatives and a summary. Returns this run's outcomes, worst first.

    A scan that fails raises nothing. `scheduler` is a Dask address or cluster. Without one,
    `workers` new processes share `threads`, so a script needs `if __name__ == "__main__":`.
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
    wanted = [contrast_name(name) for name in _listed(contrasts)]
    guide = aux_contrast and contrast_name(aux_contrast)
    choice = Choice(wanted, guide, sharp_too=bool(wanted) and chosen.operator is not None)
    visits = choose_visits(folders.dataset, _listed(participants), _listed(sessions))
    check_contrasts(visits, choice)
    plan = {visit.folder: pair_scans(visit, choice) for visit in visits}
    if not any(plan.values()):
        raise MpflowError(
            f"{dataset}: no chosen scan has voxels longer than {COARSE_MM} mm. If the headers "
            "do not show the damage, give --contrast and a --recipe that names an operator"
        )
    shared = folders, chosen, method_of(chosen), device, guide != "none"
    tasks = [Task(pair, *shared) for pairs in plan.values() for pair in pairs]

    folders.create()
    outcomes = list(_start_afresh(plan, folders))
    with cleanup_before_termination():
        try:
            with closing(_run(tasks, scheduler, workers, threads)) as finished:
                for done, outcome in enumerate(finished, 1):
                    outcomes.append(outcome)
                    progress("scans", done, len(tasks))
        finally:
            for task in tasks:
                task.sweep()
            write_summary(folders.root)
    return worst_first(outcomes)
