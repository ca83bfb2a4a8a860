"""What became of each scan, and the log that remembers it."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import attrs
import cattrs

from mpflow.scans.atomic import atomic

FORMAT = 2  # a log for each visit; format 1, of release 0.1.0, had one for each scan
Status = Literal["failed", "doubtful", "skipped", "planned", "done"]  # in the summary's order
_OWN_GRID = "an earlier release made this result, on the scan's own grid and not the visit's"


@attrs.frozen
class Outcome:
    """The scan and its guides are named from the dataset's root, and the rest from the output's."""

    status: Status
    scan: str
    aux: str | None = None  # the scans that guided it, with ", " between them
    notes: tuple[str, ...] = ()
    result: str | None = None
    misfit: float | None = None
    noise: float | None = None  # as a share of bright tissue
    fingerprint: str | None = None  # of the visit's inputs, method and results
    reused: bool = False  # an earlier run made it
    report: str | None = None  # of its visit
    picture: str | None = None


def write_log(path: Path, outcomes: Iterable[Outcome]) -> None:
    log = {"format": FORMAT, "outcomes": [attrs.asdict(outcome) for outcome in outcomes]}
    with atomic(path) as [draft]:
        draft.write_text(json.dumps(log, indent=2) + "\n", encoding="utf-8")


def read_log(path: Path) -> list[Outcome]:
    """Nothing for a log that is missing, damaged or of a later format."""
    try:
        log = json.loads(path.read_bytes())
        if log["format"] == 1:
            old = cattrs.structure(log, Outcome)
            return [attrs.evolve(old, notes=(*old.notes, _OWN_GRID)) if old.result else old]
        return cattrs.structure(log["outcomes"], list[Outcome]) if log["format"] == FORMAT else []
    except (OSError, ValueError, KeyError, TypeError, cattrs.BaseValidationError):
        return []
