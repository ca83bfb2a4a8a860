"""One visit's share of the work. Running it twice does it once."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

from mpflow.errors import MpflowError
from mpflow.pipeline.cohort.derivatives import PICTURE, Derivatives
from mpflow.pipeline.cohort.fingerprint import digest, settings_digest, weights_that_ran
from mpflow.pipeline.cohort.judging import judge, sources
from mpflow.pipeline.cohort.listing import Listing
from mpflow.pipeline.cohort.outcome import Outcome, read_log, write_log
from mpflow.pipeline.report.pictures import thumbnail
from mpflow.pipeline.report.visit_page import render_visit_page
from mpflow.pipeline.visit.choice import Choice
from mpflow.pipeline.visit.job import visit
from mpflow.pipeline.visit.labels import label_of_file
from mpflow.pipeline.visit.result import RECORD, REPORT, VisitResult
from mpflow.pipeline.visit.summary import guides_used
from mpflow.recipe import Recipe
from mpflow.scans.atomic import remove_drafts
from mpflow.scans.formats.sidecar import sidecar_files


@attrs.frozen
class Task:
    anat: Path
    listing: Listing
    folders: Derivatives
    recipe: Recipe
    choice: Choice
    voxel: float
    device: str | None

    @property
    def settings(self) -> str:
        """A digest of how each contrast is made, whichever those are."""
        sharp_too = self.choice.named_operator and bool(self.choice.contrasts)
        return settings_digest(self.recipe, self.voxel, self.choice.aux_contrast, sharp_too)

    def _inputs(self) -> str:
        scans = self.listing.scans
        roles = [(path.name, label, self.choice.makes(label)) for path, label in scans.items()]
        files = (file for scan in scans for file in (scan, *sidecar_files(scan)))
        return digest(files, self.settings, roles)

    def _fingerprint(self, inputs: str) -> str:
        record, path = self.folders.record(self.anat), self.folders.path(self.anat, RECORD)
        results = [path, *(path.with_name(name) for name in record["files"])]
        return digest([*results, *weights_that_ran(self.recipe, record)], inputs)

    def earlier(self) -> list[Outcome] | None:
        """An earlier run's outcomes, if none failed, and its inputs and results are unchanged."""
        scans = set(map(self.folders.source_name, self.listing.scans))
        logged = [o for o in read_log(self.folders.log(self.anat)) if o.scan in scans]
        with suppress(OSError, ValueError, LookupError, TypeError, MpflowError):
            if logged and all(outcome.status != "failed" for outcome in logged):
                same = {o.fingerprint for o in logged} == {self._fingerprint(self._inputs())}
                return logged if same else None
        return None

    def with_passed_over(self, outcomes: list[Outcome]) -> list[Outcome]:
        """The outcomes of every file of the visit."""
        return outcomes + [
            Outcome(status, self.folders.source_name(path), notes=(reason,))
            for path, (status, reason) in self.listing.passed_over.items()
        ]

    def log(self, outcomes: list[Outcome]) -> None:
        write_log(self.folders.log(self.anat), self.with_passed_over(outcomes))

    def failure(self, cause: str) -> list[Outcome]:
        notes = [" ".join(cause.replace(f"{self.folders.dataset}/", "").split())]
        if self.folders.labels_made(self.anat):
            notes.append("the images in the output folder are from an earlier run")
        return [
            Outcome("failed", self.folders.source_name(path), notes=tuple(notes))
            for path in self.listing.scans
        ]

    def _visit(self, dry_run: bool) -> VisitResult:
        return visit(
            list(self.listing.scans),
            voxel=self.voxel,
            contrasts={str(path): label for path, label in self.listing.scans.items()},
            choice=self.choice,
            dry_run=dry_run,
            recipe=self.recipe,
            device=self.device,
        )

    def _check_nothing_lost(self, result: VisitResult) -> None:
        """Saving replaces all of a visit's earlier images, so it waits until each can be made."""
        passed = self.listing.passed_over.items()
        faults = [(label_of_file(p), p, why) for p, (status, why) in passed if status == "failed"]
        faults += [(s.label, s.files[0], s.left_out) for s in result.series if s.left_out]
        missing = set(self.folders.labels_made(self.anat)) - set(result.volumes)
        for label, path, cause in faults:
            if label in missing:
                raise MpflowError(f"{path.name}: {cause}")

    def _make(self) -> list[Outcome]:
        inputs, result = self._inputs(), self._visit(dry_run=False)
        self._check_nothing_lost(result)
        further: dict[str, Any] = {
            f"{label}.json": self.folders.sidecar(
                sources(result, [label, *guides_used(contrast)], self.folders),
                *sources(result, [result.record["reference"]], self.folders),
            )
            for label, contrast in result.record["contrasts"].items()
        }
        further |= {REPORT: render_visit_page(result), PICTURE: thumbnail(result.volumes)}
        marked = attrs.evolve(result, record={**result.record, "cohort_settings": self.settings})
        folder = self.folders.path(self.anat, RECORD).parent
        marked.save(folder, further, lambda name: self.folders.path(self.anat, name).name)
        shared: dict[str, Any] = {
            "fingerprint": self._fingerprint(inputs),
            "report": self.folders.result_name(self.anat, REPORT),
            "picture": self.folders.result_name(self.anat, PICTURE),
        }
        return [attrs.evolve(o, **shared) for o in judge(result, self.folders, self.choice)]

    def _guarded(self, work: Callable[[], list[Outcome]]) -> list[Outcome]:
        try:
            return work()
        except MpflowError as error:
            return self.failure(str(error))
        except OSError as error:
            return self.failure(f"{error.filename or self.anat}: {error.strerror or error}")
        except Exception as error:  # one visit must not stop the rest, whatever a plugin raises
            return self.failure(f"{type(error).__name__}: {error}")

    def plan(self) -> list[Outcome]:
        return self._guarded(lambda: judge(self._visit(dry_run=True), self.folders, self.choice))

    def run(self) -> list[Outcome]:
        """Dask runs a task again if its worker is lost, even after the files were written."""
        self.log(outcomes := self.earlier() or self._guarded(self._make))
        return outcomes

    def sweep(self) -> None:
        """Remove the drafts that a worker left if it was ended while writing."""
        folder = self.folders.path(self.anat, RECORD).parent
        drafts = (folder / draft.name for draft in folder.glob(".mpflow-*/*"))
        remove_drafts([*drafts, self.folders.log(self.anat)])
