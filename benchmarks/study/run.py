"""Running what the cache lacks, and writing the manual's page."""

from collections.abc import Callable, Sequence
from pathlib import Path

import attrs

from benchmarks.study.cells import Cell, Judge, Trial
from benchmarks.study.plan import Plan, check_names
from benchmarks.study.plots import claims_plot, methods_plot
from benchmarks.study.results import Results
from benchmarks.study.segmenter import train_segmenter
from benchmarks.study.subjects import find_labelled, load_subject
from benchmarks.study.tables import page, scores_csv
from mpflow.errors import MpflowError
from mpflow.pipeline.reconstruct.provenance import file_hashes
from mpflow.protocols import TrainingJob
from mpflow.scans.atomic import atomic


@attrs.frozen
class Study:
    """Every cell of the plan, by task and arm. A row has one cell for each subject."""

    plan: Plan
    rows: dict[tuple[str, str], list[Cell]]

    @classmethod
    def prepare(cls, plan: Plan, bids: Path, slices: int, job: TrainingJob) -> "Study":
        """`job` gives the segmenter's dataset, the cache's folder and the device."""
        recipes = {arm.name: plan.recipe(arm.name) for arm in plan.arms}
        evaluated = find_labelled(bids, [plan.contrast, plan.aux_contrast])
        if len(evaluated) < 2:
            raise MpflowError(f"{bids}: an interval over subjects needs at least two of them")
        subjects = [load_subject(files).through_lesion(slices) for files in evaluated]
        held_out = {subject.name for subject in subjects}
        training = find_labelled(job.folders[0], [plan.contrast])
        training = [files for files in training if files.subject not in held_out]
        judge = Judge(plan, train_segmenter(training, plan.segmenter, job))
        trials = {t: [Trial(plan, t, s, job.device) for s in subjects] for t in plan.tasks}
        folder = job.output / "cells"
        rows = {
            (task, arm): [Cell(trial, arm, recipe, judge, folder) for trial in trials[task]]
            for arm, recipe in recipes.items()
            for task in plan.tasks
        }
        return cls(plan, rows)

    def planned(self, arms: Sequence[str] = (), all_tasks: bool = False) -> list[Cell]:
        """The cells that are planned, for these arms or for all."""
        check_names("arm", list(arms), [arm.name for arm in self.plan.arms])
        return [
            cell
            for arm in self.plan.arms
            if not arms or arm.name in arms
            for task in (self.plan.tasks if all_tasks else self.plan.tasks_of(arm))
            for cell in self.rows[task, arm.name]
        ]

    def results(self) -> Results:
        """Every row that is complete under today's recipes and weights, and no other."""
        figures, titles = {}, {}
        weights: dict[str, str] = {}
        for (task, arm), cells in self.rows.items():
            stored = [found for cell in cells if (found := cell.stored())]
            if len(stored) == len(cells):
                figures[task, arm], titles[arm] = stored, cells[0].recipe.description
                weights |= file_hashes(cells[0].fitted)
        subjects = [cell.trial.subject for cell in cells]
        ceiling = [cells[0].judge.ceiling(subject) for subject in subjects]
        names, slices = [subject.name for subject in subjects], subjects[0].lesion.shape[2]
        return Results(self.plan, names, slices, figures, ceiling, titles, weights)


def compute(cells: Sequence[Cell], announce: Callable[[str, int, int], None]) -> list[str]:
    """An arm that fails leaves the others running. Returns each failure's message."""
    failures: dict[tuple[str, str], str] = {}
    for done, cell in enumerate(cells):
        if (row := (cell.trial.task, cell.arm)) not in failures:
            announce(f"{cell.arm} on {cell.trial.task}", done, len(cells))
            try:
                cell.compute()
            except MpflowError as error:
                failures[row] = f"{cell.arm} on {cell.trial.task}: {error}"
    return list(failures.values())


def publish(results: Results, folder: Path) -> None:
    names = "results.md", "scores.csv", "claims.png", "methods.png"
    with atomic(*(folder / name for name in names)) as [text, table, claims, methods]:
        text.write_text(page(results), encoding="utf-8")
        table.write_text(scores_csv(results), encoding="utf-8")
        claims_plot(results).savefig(claims)
        methods_plot(results).savefig(methods)
