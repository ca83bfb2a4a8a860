"""The results as a page of the manual, and as CSV."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import floor, log10

from benchmarks.study.cells import SECONDS
from benchmarks.study.plan import Claim
from benchmarks.study.results import Results
from benchmarks.study.statistics import Finding, Interval, Verdict


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def _interval(values: Sequence[float]) -> str:
    """To the mean's third digit."""
    interval = Interval.of(values)
    digits = max(2 - floor(log10(abs(interval.mean) or 1)), 0)
    return f"{interval.mean:.{digits}f} ± {interval.margin:.{digits}f}"


def _finding(finding: Finding | None) -> str:
    if finding is None:
        return "undefined: the rival scores 0"
    p = "p < 0.001" if finding.p < 0.001 else f"p = {finding.p:.2g}"
    return f"**{finding.verdict}**: {finding.gain.mean:+.1f} ± {finding.gain.margin:.1f}%, {p}"


def _claimed(gain: float) -> str:
    return f"+{gain:g}%" if gain > 0 else f"above {gain:g}%"


def _claim_rows(results: Results, claim: Claim) -> Iterator[list[str]]:
    plan, found = results.plan, {(m, t): _finding(f) for m, t, f in results.findings(claim)}
    lead = f"{claim.title} (`{claim.arm}` over `{claim.against}`)"
    for metric, gain in claim.gains.items():
        cells = [found.get((metric, task), "–") for task in plan.tasks]
        yield [lead, plan.heading(metric), _claimed(gain), *cells]
        lead = ""


def _claims(results: Results, group: str) -> str:
    claims = [claim for claim in results.plan.claims if claim.group == group]
    counts = Counter(f.verdict for claim in claims for *_, f in results.findings(claim) if f)
    tally = "; ".join(f"{verdict}: {counts[verdict]}" for verdict in Verdict)
    headings = ["Claim", "Metric", "Claimed gain", *results.plan.tasks.values()]
    table = _table(headings, (row for claim in claims for row in _claim_rows(results, claim)))
    return f"## {group}\n\nThere are {counts.total()} comparisons ({tally}).\n\n{table}"


def _task(results: Results, task: str) -> str:
    plan = results.plan
    arrows = [f"{plan.heading(n)} {'↓↑'[m.higher_is_better]}" for n, m in plan.metrics.items()]
    rows = [
        [
            f"{results.titles[arm]} (`{arm}`)",
            *(_interval(results.values(task, arm, metric)) for metric in plan.metrics),
            f"{Interval.of(results.values(task, arm, SECONDS)).mean:.2f}",
        ]
        for arm in results.arms(task)
    ]
    ceiling = [_interval(results.ceiling) if metric == "dice" else "" for metric in plan.metrics]
    rows.append(["The true image", *ceiling, ""])
    return f"## {plan.tasks[task]}\n\n{_table(['Method', *arrows, 'CPU s a slice'], rows)}"


def page(results: Results) -> str:
    plan = results.plan
    slices = "one slice" if results.slices == 1 else f"{results.slices} slices"
    weights = ([f"`{name}`", f"`{digest[:12]}`"] for name, digest in results.weights.items())
    parts = [
        "# The study's results",
        "<!-- Written by `python -m benchmarks.study`. Edits are lost at its next run. -->",
        f"{plan.contrast.upper()} given {plan.aux_contrast.upper()}, for {len(results.subjects)} "
        f"subjects with {slices} each. Every ± is a 95% interval over subjects. A gain above 0 is "
        "an improvement, whichever way the metric runs, and a dash was not run. "
        "[The study](../study.md) gives the method and the rule for each verdict, and "
        "[scores.csv](scores.csv) has each subject's figures.",
        *(_claims(results, group) for group in dict.fromkeys(c.group for c in plan.claims)),
        "![Each claim's gain and its interval](claims.png)",
        *(_task(results, task) for task in plan.tasks),
        "## All methods\n\n![Each method's mean, by metric and task](methods.png)",
        f"## Weights\n\n{_table(['File', 'SHA-256 begins'], weights)}",
    ]
    return "\n\n".join(parts) + "\n"


def scores_csv(results: Results) -> str:
    text, plan = io.StringIO(), results.plan
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["task", "arm", "subject", *map(plan.heading, plan.metrics), SECONDS])
    for (task, arm), rows in results.figures.items():
        for subject, figures in zip(results.subjects, rows, strict=True):
            numbers = (f"{figures[name]:.5g}" for name in [*plan.metrics, SECONDS])
            writer.writerow([task, arm, subject, *numbers])
    return text.getvalue()
