"""One method on one task for one subject: run once, scored once, and kept."""

import json
import time
import zlib
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs
import torch
from torch import Tensor

import mpflow
from benchmarks.study.keys import key_of
from benchmarks.study.plan import Plan
from benchmarks.study.segmenter import Segmenter
from benchmarks.study.subjects import Subject
from mpflow.pipeline.evaluate.metrics import score
from mpflow.pipeline.reconstruct.case import Case, load_case
from mpflow.pipeline.reconstruct.plan import Plan as RunPlan
from mpflow.pipeline.reconstruct.plan import resolve, with_fitting_parts
from mpflow.pipeline.reconstruct.provenance import file_hashes
from mpflow.pipeline.reconstruct.run import run_case
from mpflow.pipeline.simulate import Simulation
from mpflow.protocols import Comparison, ForwardOperator
from mpflow.recipe import Recipe, load_recipe, to_json, to_table
from mpflow.scans.atomic import atomic
from mpflow.scans.intensity import intensity_scale
from mpflow.solver.problem import Method
from mpflow.weights import load_tensors, save_tensors

Figures = dict[str, float]
SECONDS = "seconds"  # of CPU time for a slice; it stands among a cell's figures


@attrs.frozen(eq=False)
class Trial:
    """A subject's simulated scan. Every arm gets the same one, with its true operator and noise."""

    plan: Plan
    task: str
    subject: Subject
    device: torch.device

    @cached_property
    def recipe(self) -> Recipe:
        """Each subject has a mask and noise of its own."""
        seed = zlib.crc32(self.subject.name.encode())
        return load_recipe(self.plan.folder / "tasks" / f"{self.task}.toml", {"seed": seed})

    @cached_property
    def operator(self) -> dict[str, Any]:
        return to_table(self.recipe)["operator"]

    @cached_property
    def key(self) -> str:
        images, plan = [image.data for image in self.subject.images], self.plan
        setting = self.operator, self.recipe.seed, plan.noise, plan.contrast, plan.aux_contrast
        return key_of(images, setting)

    @cached_property
    def simulation(self) -> Simulation:
        truth = self.subject.truth  # simulate's noise is a share of these slices' bright tissue
        noise = self.plan.noise * self.subject.peak / intensity_scale(truth.data)
        return mpflow.simulate(truth, recipe=self.recipe, noise=noise)

    @cached_property
    def case(self) -> Case:
        made, guides = self.simulation, self.subject.images[1:2]
        known = attrs.evolve(self.recipe, noise=made.noise, scale=self.subject.peak, register=False)
        return load_case(self.resolved(known), made.scan, guides, self.device)

    def resolved(self, recipe: Recipe) -> RunPlan:
        """A recipe on this scan, with the scan's true operator."""
        recipe = attrs.evolve(recipe, operator=self.recipe.operator)
        contrasts = self.plan.contrast, self.plan.aux_contrast
        return resolve(recipe, self.simulation.scan, self.subject.images[1:2], *contrasts)


@attrs.frozen(eq=False)
class Judge:
    """Scores an image, and the segmenter's labels of it."""

    plan: Plan
    segmenter: Segmenter

    @cached_property
    def key(self) -> str:
        metrics = {name: repr(self.plan.metric(name)) for name in self.plan.metrics}
        return key_of(metrics, [t.numpy() for t in self.segmenter.state_dict().values()])

    def _comparison(
        self, subject: Subject, image: Tensor, operator: ForwardOperator | None = None
    ) -> Comparison:
        truth, region, lesion = map(
            torch.from_numpy, (subject.truth.data, subject.region, subject.lesion)
        )
        labels = self.segmenter.labels(image / subject.peak)
        return Comparison(image, truth, region, subject.peak, operator, labels, lesion.int())

    def score(self, trial: Trial, image: Tensor) -> Figures:
        comparison = self._comparison(trial.subject, image, trial.simulation.operator)
        return score(comparison, {name: self.plan.metric(name) for name in self.plan.metrics})[0]

    def ceiling(self, subject: Subject) -> float:
        """The Dice that a perfect reconstruction would get."""
        perfect = self._comparison(subject, torch.from_numpy(subject.truth.data))
        return self.plan.metric("dice").score(perfect)


@attrs.frozen(eq=False)
class Cell:
    """The image is kept apart from its figures, so that other metrics need no new run."""

    trial: Trial
    arm: str
    recipe: Recipe
    judge: Judge
    folder: Path

    @property
    def fitted(self) -> Recipe:
        """The recipe as it runs on this task. Finding it needs no simulation."""
        return with_fitting_parts(self.recipe.for_operator(self.trial.operator["name"]))

    def _paths(self) -> tuple[Path, Path]:
        trial, subject = self.trial, self.trial.subject
        table = to_json(recipe := self.fitted)
        method = [table.get(key) for key in attrs.fields_dict(Method)]
        image = key_of(trial.key, method, file_hashes(recipe))
        figures = key_of(image, self.judge.key, subject.lesion, subject.region)
        return self.folder / f"{image}.safetensors", self.folder / f"{figures}.json"

    def stored(self) -> Figures | None:
        _, path = self._paths()
        return json.loads(path.read_text())["figures"] if path.exists() else None

    def forget(self) -> None:
        for path in self._paths():
            path.unlink(missing_ok=True)

    def compute(self) -> None:
        image_path, figures_path = self._paths()
        if not image_path.exists():
            case, plan = self.trial.case, self.trial.resolved(self.recipe)
            began = time.process_time()
            result = torch.from_numpy(run_case(case, plan).data)
            seconds = (time.process_time() - began) / result.shape[2]
            save_tensors(image_path, "study", {"image": result}, {SECONDS: seconds})
        tensors, timing = load_tensors(image_path, "study")
        figures = self.judge.score(self.trial, tensors["image"]) | timing
        names = {"task": self.trial.task, "arm": self.arm, "subject": self.trial.subject.name}
        with atomic(figures_path) as [draft]:
            draft.write_text(json.dumps({"format": 1, **names, "figures": figures}))
