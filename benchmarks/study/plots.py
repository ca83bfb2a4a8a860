"""The results as pictures."""

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from benchmarks.study.results import Results
from benchmarks.study.statistics import Interval

_MARKERS = "osD^v"
_ROW = 0.27  # inches
_WIDE_RANGE = 30  # a metric whose means differ more than this many times gets a log axis


def _figure(width: float, rows: int) -> Figure:
    return Figure((width, 1.4 + _ROW * rows), dpi=90, layout="constrained")


def _style(results: Results, task: str) -> tuple[float, dict]:
    """How far from its row a task's points stand, and how they look."""
    index, count = list(results.plan.tasks).index(task), len(results.plan.tasks)
    look = {"fmt": _MARKERS[index % len(_MARKERS)], "color": f"C{index}", "ms": 4, "lw": 1}
    return 0.75 * (index + 0.5 - count / 2) / count, look | {"label": results.plan.tasks[task]}


def _finish(figure: Figure, labels: list[str]) -> Figure:
    first = figure.axes[0]
    first.set_yticks(range(len(labels)), labels, fontsize=8)
    first.set_ylim(len(labels) - 0.5, -0.5)
    for axes in figure.axes:
        axes.tick_params(axis="x", labelsize=8)
        for row in range(0, len(labels), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="0.94", lw=0, zorder=0)
    handles, names = first.get_legend_handles_labels()
    once = dict(zip(names, handles, strict=True))
    figure.legend(once.values(), once, loc="outside upper center", ncols=4, frameon=False)
    return figure


def claims_plot(results: Results) -> Figure:
    plan = results.plan
    rows = [(claim, metric) for claim in plan.claims for metric in claim.gains]
    figure = _figure(11, len(rows))
    axes = figure.subplots()
    axes.axvline(0, color="0.5", lw=0.8)
    claimed = [claim.gains[metric] for claim, metric in rows]
    axes.plot(claimed, range(len(rows)), "k|", ms=14, mew=1.5, label="claimed")
    for claim in plan.claims:
        for metric, task, finding in results.findings(claim):
            if finding is not None:
                (offset, look), gain = _style(results, task), finding.gain
                row = rows.index((claim, metric))
                axes.errorbar(gain.mean, row + offset, xerr=gain.margin, **look)
    axes.set_xscale("symlog", linthresh=10)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("Gain in percent, with its 95% interval (logarithmic beyond ±10)")
    return _finish(figure, [f"{claim.title}: {plan.heading(metric)}" for claim, metric in rows])


def methods_plot(results: Results) -> Figure:
    plan, arms = results.plan, list(results.titles)
    figure = _figure(2 + 1.9 * len(plan.metrics), len(arms))
    panels = figure.subplots(1, len(plan.metrics), sharey=True, squeeze=False)[0]
    for axes, (metric, measure) in zip(panels, plan.metrics.items(), strict=True):
        means = []
        for task, arm in results.figures:
            offset, look = _style(results, task)
            means.append(Interval.of(results.values(task, arm, metric)).mean)
            axes.errorbar(means[-1], arms.index(arm) + offset, **look)
        if means and max(means) > _WIDE_RANGE * min(means) > 0:
            axes.set_xscale("log")
            axes.xaxis.set_minor_formatter(NullFormatter())
        if metric == "dice":
            axes.axvline(Interval.of(results.ceiling).mean, color="k", lw=0.8, ls="--")
        better = "higher" if measure.higher_is_better else "lower"
        axes.set_title(plan.heading(metric).replace(" (", "\n("), fontsize=9)
        axes.set_xlabel(f"{better} is better", fontsize=8)
    return _finish(figure, list(results.titles.values()))
