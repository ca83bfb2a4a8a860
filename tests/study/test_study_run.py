"""The study at toy size: its cache, its fairness and its page."""

import csv
import shutil

import attrs
import numpy as np
import pytest
import torch

import mpflow_flow
from benchmarks.study.__main__ import PLAN, study
from benchmarks.study.plan import load_plan
from benchmarks.study.run import Study, compute
from benchmarks.study.subjects import find_labelled, load_subject
from mpflow import MpflowError
from mpflow.protocols import TrainingJob, silent

TOY = """
format = 1
contrast = "t2"
aux_contrast = "t1"
noise = 0.01
arms = [{ name = "interpolate" }, { name = "default", tasks = ["sr4"] }]
tasks = { sr4 = "Coarse", kspace8 = "Aliased" }
segmenter = { steps = 1 }
metrics = { psnr = { title = "PSNR", higher_is_better = true }, dice = { title = "Dice" } }
claims = [{ title = "Cubic wins", arm = "interpolate", against = "default", gains = { psnr = 1 } }]
"""


@pytest.fixture
def folder(tmp_path, bids):
    """A plan with weights of its own, two subjects to evaluate and a third to train on."""
    for part in ("arms", "tasks"):
        shutil.copytree(PLAN.parent / part, tmp_path / part)
    (tmp_path / "plan.toml").write_text(TOY)
    (tmp_path / "weights").mkdir()
    shutil.copy(mpflow_flow.prior.Flow("unrolled").files()[0], tmp_path / "weights")
    with (tmp_path / "arms/default.toml").open("a") as recipe:
        recipe.write(f"[prior]\nweights = '{tmp_path / 'weights'}'\n")
    shutil.copytree(bids, tmp_path / "test", ignore=shutil.ignore_patterns("sub-03"))
    shutil.copytree(bids, tmp_path / "train")
    return tmp_path


def prepare(folder, train="train", slices=1):
    job = TrainingJob((folder / train,), folder / "cache")
    return Study.prepare(load_plan(folder / "plan.toml"), folder / "test", slices, job)


def missing(prepared):
    return {(cell.trial.task, cell.arm) for cell in prepared.planned() if cell.stored() is None}


def test_every_arm_of_the_real_plan_loads_and_differs():
    plan = load_plan(PLAN)
    recipes = [attrs.evolve(plan.recipe(arm.name), description="") for arm in plan.arms]
    assert len({repr(recipe) for recipe in recipes}) == len(plan.arms)
    assert {arm.name for arm in plan.arms} == {path.stem for path in PLAN.parent.glob("arms/*")}
    assert "resnet50" in plan.heading("shafe")


def test_the_page_reports_what_the_scores_say(folder):
    study(folder / "test", output=folder / "cache", docs=folder / "docs", plan=folder / "plan.toml")
    rows = list(csv.DictReader((folder / "docs/scores.csv").read_text().splitlines()))
    cubic, default = (
        np.mean([float(row["PSNR"]) for row in rows if (row["task"], row["arm"]) == ("sr4", arm)])
        for arm in ("interpolate", "default")
    )
    page = (folder / "docs/results.md").read_text(encoding="utf-8")
    [claim] = [line for line in page.splitlines() if "Cubic wins" in line]
    assert cubic < default
    assert f"{100 * (cubic / default - 1):.1f} ±" in claim
    assert "holds" not in claim
    assert claim.endswith("| – |")  # the default was not run on k-space
    assert f"(`default`) | {default:.1f} ±" in page
    assert len([*folder.glob("docs/*.png")]) == 2


def test_only_what_a_change_touches_is_redone(folder):
    prepared = prepare(folder)
    assert compute(prepared.planned(), silent) == []
    assert missing(prepare(folder)) == set()
    assert len(missing(prepare(folder, slices=2))) == 3

    with (folder / "weights/unrolled.safetensors").open("r+b") as weights:
        weights.seek(-2, 2)
        weights.write(b"\x01\x02")
    assert missing(prepared) == {("sr4", "default")}
    assert ("sr4", "default") not in prepared.results().figures  # no stale row is shown

    with (folder / "arms/interpolate.toml").open("a") as recipe:
        recipe.write("views = 2\n")
    assert len(missing(prepare(folder))) == 3


def test_every_arm_is_given_the_true_operator_and_noise(folder):
    for cell in prepare(folder).planned(["interpolate"]):
        problem, subject = cell.trial.case.problem, cell.trial.subject
        assert problem.noise == pytest.approx(0.01)
        truth = torch.from_numpy(subject.truth.data / subject.peak)
        assert problem.misfit(truth) == pytest.approx(1, abs=0.15)


def test_the_segmenter_never_trains_on_an_evaluated_subject(folder):
    with pytest.raises(MpflowError, match="other than the evaluated"):
        prepare(folder, train="test")


def test_the_slice_passes_through_the_largest_part_of_the_lesion(bids):
    head = load_subject(find_labelled(bids, ["t2", "t1"])[0])
    cut = head.through_lesion(1)
    assert cut.lesion.sum() == head.lesion.sum((0, 1)).max()
    corner = np.linalg.solve(head.truth.affine, cut.truth.affine)[:3, 3].round().astype(int)
    assert cut.images[1].data[0, 0, 0] == head.images[1].data[tuple(corner)]
