"""Time and quality beside the peers, in one process, from a loaded scan to the result."""

import time
from functools import cache
from itertools import islice

import attrs
import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from scipy import ndimage

import mpflow
from mpflow.data.bids import find_visits
from mpflow.pipeline.reconstruct.case import load_case
from mpflow.pipeline.reconstruct.plan import resolve
from mpflow.pipeline.reconstruct.run import run_case
from mpflow.recipe import load_recipe
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.read import read_image

IN_PLANE = ["sr4", "sr8", "kspace4"]
SLICES = 64
# The fewest that bring directional TV within 0.05 dB of its own best, on validation subjects.
DTV_STEPS = {"sr4": 25, "sr8": 30, "kspace4": 20, "thick5": 20}


@attrs.frozen(eq=False)
class Race:
    """One simulated T2 scan, and each method's (seconds, PSNR) on it."""

    task: str
    images: tuple  # the scan, and its guides
    case: object
    truth: np.ndarray
    inside: np.ndarray
    results: dict = attrs.field(factory=dict)

    def psnr(self, volume):
        error = np.mean((volume - self.truth)[self.inside] ** 2)
        return 10 * np.log10(intensity_scale(self.truth) ** 2 / error)

    def time(self, name, job, runs=2):
        """The faster of two runs, unless one takes long enough for start-up not to count."""
        if name not in self.results:
            times = []
            while len(times) < runs and sum(times) < 4:
                start, volume = time.perf_counter(), job()
                times.append(time.perf_counter() - start)
            self.results[name] = min(times), self.psnr(volume)
        return self.results[name]

    def recipe(self, name):
        recipe = load_recipe(name, [f"sampler.steps={DTV_STEPS[self.task]}"] * (name == "dtv"))
        plan = resolve(recipe, *self.images)
        return self.time(name, lambda: run_case(self.case, plan).data)


@pytest.fixture(scope="module")
def race(data, pytestconfig):
    visit = next(v for v in find_visits(data / "validation") if v.facts["T2w_isotropic"] == "yes")
    whole, made = [read_image(visit.scans[contrast][0]) for contrast in ("t2", "t1")], {}

    @cache
    def prepare(task, slices):
        first = (whole[0].data.shape[2] - slices) // 2 if slices else 0
        span = slice(first, first + slices if slices else None)
        t2, t1 = (attrs.evolve(image, data=image.data[..., span].copy()) for image in whole)
        scan = mpflow.simulate(t2, recipe=task).scan
        case = load_case(resolve(load_recipe(), scan, [t1]), scan, [t1], torch.device("cpu"))
        inside = ndimage.binary_erosion(t2.data > 0, iterations=3, border_value=1)
        made[task, slices] = Race(task, (scan, [t1]), case, t2.data, inside)
        return made[task, slices]

    yield prepare
    if path := pytestconfig.getoption("--plot"):
        _plot({task: r for (task, slices), r in made.items() if slices in (SLICES, None)}, path)


def _plot(races, path):
    figure = Figure((3.4 * len(races), 3.2), 90, layout="constrained")
    for axes, (task, race) in zip(
        figure.subplots(1, len(races), squeeze=False)[0], races.items(), strict=True
    ):
        for name, point in race.results.items():
            axes.plot(*point, "o", color="C0" if name in ("fast", "default", "best") else "C1")
            axes.annotate(name, point, (4, 3), textcoords="offset points")
        axes.set(title=task, xscale="log", xlabel="seconds", ylabel="PSNR (dB)")
        axes.margins(0.25, 0.12)
    figure.savefig(path)


def _beats(figure, name, ours, peer, times):
    figure(f"{name}: times faster", peer[0] / ours[0], f"at least {times}")
    figure(f"{name}: dB better", ours[1] - peer[1], "above 0")
    assert ours[1] > peer[1]
    assert peer[0] / ours[0] >= times


@pytest.mark.parametrize("task", [*IN_PLANE, "thick5"])
def test_each_recipe_is_better_than_the_last(race, task, figure):
    own = race(task, SLICES if task in IN_PLANE else None)
    results = {name: own.recipe(name) for name in ("fast", "default", "best")}
    for name, (seconds, psnr) in results.items():
        figure(f"{task}, {name}: seconds", seconds, f"{psnr:.2f} dB")
    assert results["fast"][1] < results["default"][1] < results["best"][1]


@pytest.mark.parametrize("task", IN_PLANE)
def test_fast_against_directional_tv(race, task, figure):
    own = race(task, SLICES)
    _beats(figure, f"{task}, fast against directional TV", own.recipe("fast"), own.recipe("dtv"), 2)


@pytest.mark.parametrize("task", IN_PLANE)
def test_fast_against_deepinv(race, task, figure):
    pytest.importorskip("deepinv")
    from benchmarks import deepinv_tv

    own, few = race(task, SLICES), race(task, 2)
    setting, steps = deepinv_tv.tune(
        few.case.problem, lambda x: few.psnr(few.case.output.in_scan_units(x))
    )

    def peer():
        [last] = islice(deepinv_tv.iterates(own.case.problem, *setting), steps - 1, steps)
        return own.case.output.in_scan_units(last)

    _beats(
        figure,
        f"{task}, fast against deepinv's TV",
        own.recipe("fast"),
        own.time("deepinv TV", peer),
        2,
    )


def test_a_thick_slice_volume_against_directional_tv(race, figure):
    own = race("thick5", None)
    _beats(
        figure,
        "thick5, default against directional TV",
        own.recipe("default"),
        own.recipe("dtv"),
        3,
    )


@pytest.mark.parametrize("task", ["sr4", "kspace4"])
def test_default_against_the_paper(race, task, figure):
    own = race(task, 2)  # its time grows with the slices, and 64 would take minutes
    _beats(
        figure, f"{task}, default against the paper", own.recipe("default"), own.recipe("paper"), 20
    )
