"""One table and one page for the whole output folder, worst first."""

import csv
import io
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import get_args
from urllib.parse import quote

from mpflow.pipeline.cohort.outcome import Outcome, Status, read_log
from mpflow.pipeline.evaluate.evaluation import as_text
from mpflow.scans.atomic import atomic

_COLUMNS = ("status", "scan", "aux", "misfit", "noise", "notes", "result")


def worst_first(outcomes: Iterable[Outcome]) -> list[Outcome]:
    order = get_args(Status)
    return sorted(outcomes, key=lambda o: (order.index(o.status), -(o.misfit or 0), o.scan))


def _row(outcome: Outcome) -> dict[str, str]:
    cells = {name: getattr(outcome, name) for name in _COLUMNS}
    cells["notes"] = "; ".join(outcome.notes) or None
    texts = {k: f"{v:.3g}" if isinstance(v, float) else v or "n/a" for k, v in cells.items()}
    return {name: " ".join(text.split()) for name, text in texts.items()}  # no tabs or new lines


def _table(rows: list[dict[str, str]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows([_COLUMNS, *(map(as_text, row.values()) for row in rows)])
    return text.getvalue()


def _page(outcomes: list[Outcome]) -> str:
    import jinja2

    source = Path(__file__).with_name("summary.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True).from_string(source)
    visits: dict[str, list[Outcome]] = {}  # each takes the place of its worst scan
    for outcome in sorted(outcomes, key=lambda outcome: outcome.status == "skipped"):
        visits.setdefault(outcome.scan.partition("/anat")[0], []).append(outcome)
    return template.render(
        visits=visits,
        counts=Counter(outcome.status for outcome in outcomes),
        name=lambda path: PurePosixPath(path).name,
        link=lambda path: quote(os.fsencode(path)),  # a file name need not be valid text
    )


def _logged(root: Path) -> Iterator[Outcome]:
    """Release 0.1.0 kept a log for each scan, in a folder beside the visit's log of today.

    Its results stay listed. What it failed on or skipped is listed until that visit is run.
    """
    for path in root.glob("logs/sub-*/**/*.json"):
        superseded = Path(f"{path.parent}.json").exists()
        for outcome in read_log(path):
            if (root / outcome.result).exists() if outcome.result else not superseded:
                yield outcome


def write_summary(root: Path) -> None:
    """From the logs of all runs, so that runs on a few subjects each add up to one summary."""
    outcomes = worst_first(_logged(root))
    texts = _table([*map(_row, outcomes)]), _page(outcomes)
    with atomic(root / "summary.tsv", root / "summary.html") as drafts:
        for draft, text in zip(drafts, texts, strict=True):
            draft.write_text(text, encoding="utf-8", errors="backslashreplace")
