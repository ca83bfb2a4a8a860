"""One table and one page for the whole output folder, worst first."""

import csv
import io
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import get_args
from urllib.parse import quote

from mpflow.pipeline.cohort.outcome import Outcome, Status, read_outcome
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


def _page(rows: list[dict[str, str]]) -> str:
    import jinja2

    source = Path(__file__).with_name("summary.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True).from_string(source)
    counts = Counter(row["status"] for row in rows)
    # A file name need not be valid text, so a link spells out its bytes.
    return template.render(rows=rows, counts=counts, link=lambda name: quote(os.fsencode(name)))


def write_summary(root: Path) -> None:
    """From the records of all runs, so that runs on a few subjects each add up to one summary."""
    records = filter(None, map(read_outcome, root.glob("logs/sub-*/**/*.json")))
    present = (o for o in records if o.result is None or (root / o.result).exists())
    rows = [_row(outcome) for outcome in worst_first(present)]
    with atomic(root / "summary.tsv", root / "summary.html") as drafts:
        for draft, text in zip(drafts, (_table(rows), _page(rows)), strict=True):
            draft.write_text(text, encoding="utf-8", errors="backslashreplace")
