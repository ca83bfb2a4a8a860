"""A finished evaluation, and its files."""

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from mpflow.errors import MpflowError
from mpflow.protocols import Metric, complete

FORMAT = 1


def heading(name: str, metric: Metric) -> str:
    """A figure that depends on a backbone never stands without its name."""
    backbone = complete(Metric, metric).backbone
    return f"{name} ({backbone})" if backbone else name


def as_text(cell: str) -> str:
    """A spreadsheet would run a file name such as "=1+1" as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def check_table_name(path: Path) -> None:
    if path.suffix not in (".csv", ".json"):
        raise MpflowError(f"{path}: a table's name ends in .csv or .json")
    if path.name.endswith(".mpflow.json"):
        raise MpflowError(f"{path}: that is the name of a result's sidecar; choose another name")


@attrs.frozen(eq=False)
class Evaluation:
    """`scores[i]` holds the figures of `results[i]`, by metric."""

    truth: str
    results: Sequence[str]
    scores: Sequence[Mapping[str, float]]
    metrics: Mapping[str, Metric]
    peak: float
    """The data range, in the truth's units."""
    voxels: int
    """The size of the scored region."""
    conditions: Mapping[str, Any]
    """The region, and any operator and true labels."""

    @property
    def headings(self) -> list[str]:
        return ["result", *(heading(name, metric) for name, metric in self.metrics.items())]

    @property
    def rows(self) -> list[list[Any]]:
        return [[n, *s.values()] for n, s in zip(self.results, self.scores, strict=True)]

    def as_csv(self) -> str:
        text = io.StringIO()
        rows = ([as_text(name), *figures] for name, *figures in self.rows)
        csv.writer(text).writerows([self.headings, *rows])
        return text.getvalue()

    def as_json(self) -> str:
        """JSON has no infinity, so the PSNR of a perfect result is null."""
        results = [
            {"result": name, **{k: v if math.isfinite(v) else None for k, v in scores.items()}}
            for name, scores in zip(self.results, self.scores, strict=True)
        ]
        settings = {name: attrs.asdict(metric) for name, metric in self.metrics.items()}  # type: ignore[arg-type]
        record = {"format": FORMAT, "truth": self.truth, "peak": self.peak, "voxels": self.voxels}
        whole = {**record, **self.conditions, "metrics": settings, "results": results}
        return json.dumps(whole, indent=2) + "\n"

    def write(self, path: Path) -> None:
        text = self.as_csv() if path.suffix == ".csv" else self.as_json()
        path.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
