"""One scan's share of the work. Running it twice does it once."""

import hashlib
import json
from pathlib import Path

import attrs

from mpflow.errors import MpflowError
from mpflow.pipeline.cohort.derivatives import Derivatives
from mpflow.pipeline.cohort.outcome import Outcome, doubts, read_outcome
from mpflow.pipeline.cohort.pairs import Pair
from mpflow.pipeline.reconstruct.files import sidecar_path, std_path
from mpflow.pipeline.reconstruct.job import reconstruct
from mpflow.pipeline.reconstruct.plan import with_fitting_parts
from mpflow.pipeline.reconstruct.provenance import file_hashes
from mpflow.recipe import Recipe, to_json
from mpflow.scans.atomic import remove_drafts
from mpflow.scans.contrasts import bids_suffix
from mpflow.scans.formats.sidecar import sidecar_files
from mpflow.scans.write import companion


def method_of(recipe: Recipe) -> str:
    """What of a recipe decides a result: its settings and its weights, but not versions."""
    return json.dumps(
        [to_json(attrs.evolve(recipe, description="")), file_hashes(with_fitting_parts(recipe))]
    )


def _digest(paths: list[Path], start: str) -> str:
    digest = hashlib.sha256(start.encode())
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


@attrs.frozen
class Task:
    pair: Pair
    folders: Derivatives
    recipe: Recipe
    method: str
    device: str | None
    aux_expected: bool

    @property
    def image(self) -> Path:
        return self.folders.image(self.pair.scan)

    @property
    def record(self) -> Path:
        return self.folders.log(self.pair.scan, ".json")

    @property
    def _names(self) -> tuple[str, str | None]:
        scan, aux = self.pair.scan, self.pair.aux
        return self.folders.source_name(scan), self.folders.source_name(aux) if aux else None

    def _inputs(self) -> str:
        """By content, since copying a dataset changes its dates."""
        images = [path for path in (self.pair.scan, self.pair.aux) if path]
        return _digest([file for p in images for file in (p, *sidecar_files(p))], self.method)

    def _outputs(self) -> list[Path]:
        spread = [std_path(self.image)] if self.recipe.samples > 1 else []
        return [self.image, sidecar_path(self.image), *spread]

    def earlier(self) -> Outcome | None:
        """An earlier run's outcome, if its inputs, its recipe and its result are unchanged."""
        outcome = read_outcome(self.record)
        if outcome is None or outcome.fingerprint is None:
            return None
        try:
            same = outcome.fingerprint == _digest(self._outputs(), self._inputs())
        except OSError:
            return None
        return outcome if same and companion(self.image, ".json").exists() else None

    def fail(self, cause: str) -> Outcome:
        """Record a failure."""
        stale = ("the image in the output folder is from an earlier run",) * self.image.exists()
        outcome = Outcome(
            "failed", *self._names, (cause.replace(f"{self.folders.dataset}/", ""), *stale)
        )
        outcome.write(self.record)
        return outcome

    def _reconstruct(self) -> Outcome:
        scan, aux, inputs = self.pair.scan, self.pair.aux, self._inputs()
        result = reconstruct(
            scan,
            aux,
            contrast=bids_suffix(scan),
            aux_contrast=bids_suffix(aux) if aux else None,
            recipe=self.recipe,
            device=self.device,
        )
        result.save(self.image, {companion(self.image, ".json"): self.folders.sidecar(scan, aux)})
        notes = doubts(result, self.aux_expected)
        return Outcome(
            "doubtful" if notes else "done",
            *self._names,
            notes,
            self.image.relative_to(self.folders.root).as_posix(),
            result.misfit,
            result.inferred["noise"] / result.inferred["scale"],
            _digest(self._outputs(), inputs),
        )

    def run(self) -> Outcome:
        """Dask runs a task again if its worker is lost, even after the files were written."""
        if outcome := self.earlier():
            return outcome
        try:
            outcome = self._reconstruct()
            outcome.write(self.record)
        except MpflowError as error:
            return self.fail(str(error))
        except OSError as error:
            return self.fail(f"{error.filename or self.pair.scan}: {error.strerror or error}")
        except Exception as error:  # one scan must not stop the rest, whatever a plugin raises
            return self.fail(f"{type(error).__name__}: {error}")
        return outcome

    def sweep(self) -> None:
        """Remove the drafts that a worker left if it was ended while writing."""
        remove_drafts([*self._outputs(), companion(self.image, ".json"), self.record])
