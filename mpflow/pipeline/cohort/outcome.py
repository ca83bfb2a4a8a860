"""What became of one scan, and whether to doubt it."""

import json
from pathlib import Path
from typing import Literal

import attrs
import cattrs

from mpflow.pipeline.reconstruct.result import Reconstruction
from mpflow.scans.atomic import atomic

FORMAT = 1
Status = Literal["failed", "doubtful", "skipped", "done"]  # in the summary's order
_MISFIT, _NOISE, _COVERAGE = 1.5, 0.05, 0.8


@attrs.frozen
class Outcome:
    """Paths are relative: the scan and the aux to the dataset, the result to the output."""

    status: Status
    scan: str
    aux: str | None = None
    notes: tuple[str, ...] = ()
    result: str | None = None
    misfit: float | None = None
    noise: float | None = None  # as a share of bright tissue
    fingerprint: str | None = None  # of the inputs, the recipe and the result
    reused: bool = False  # an earlier run made it

    def write(self, path: Path) -> None:
        with atomic(path) as [draft]:
            record = {"format": FORMAT} | attrs.asdict(self)
            draft.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def read_outcome(path: Path) -> Outcome | None:
    """None for a record that is missing, damaged or of another format: its scan is then redone."""
    try:
        record = json.loads(path.read_bytes())
        return cattrs.structure(record, Outcome) if record["format"] == FORMAT else None
    except (OSError, ValueError, KeyError, TypeError, cattrs.BaseValidationError):
        return None


def doubts(result: Reconstruction, aux_expected: bool) -> tuple[str, ...]:
    """Reasons to look at a result first. None of them can show that a result is right."""
    noise, found = result.inferred["noise"] / result.inferred["scale"], []
    if result.misfit > _MISFIT:
        found.append(f"it departs from the scan by {result.misfit:.1f} times the noise")
    if noise > _NOISE:
        found.append(f"the scan's noise is {noise:.0%} of bright tissue")
    if "registration" not in result.inferred and aux_expected:
        found.append("the visit has no other contrast to guide it")
    if (placed := result.inferred.get("registration")) is not None:
        if placed["covered"] < _COVERAGE:
            found.append(f"the aux covers {placed['covered']:.0%} of the head")
        if result.plan.recipe.register and placed["same_head"] != "yes":
            found.append("the aux could not be confirmed to be of the same head")
    return (*found, *result.inferred.get("notes", ()))
