"""Cohorts, on a Dask cluster inside this process. test_cohort_workers.py starts real workers."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from distributed import LocalCluster

import mpflow
from mpflow import MpflowError
from mpflow.cli import app
from mpflow.data.bids import find_visits
from mpflow.data.phantom import head_phantom
from mpflow.pipeline.cohort import task
from mpflow.pipeline.cohort.pairs import Choice, pair_scans
from mpflow.scans.write import write_image

QUICK = {"recipe": "interpolate", "settings": {"register": False}}
T2 = "sub-01/anat/sub-01_T2w.nii.gz"
RESULT = "sub-01/anat/sub-01_desc-mpflow_T2w.nii.gz"


@pytest.fixture(scope="module")
def cluster():
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        memory_limit=0,
        **quiet,
    ) as local:
        yield local


@pytest.fixture(scope="module")
def head():
    return head_phantom((40, 44, 20))


@pytest.fixture
def add(tmp_path, head):
    """Adds scans by BIDS name. T1w is sharp and the rest are thick, unless `thick` says."""

    def write(*names, thick=None):
        for name in names:
            folders = [part for part in name.split("_") if part[:4] in ("sub-", "ses-")]
            path = tmp_path.joinpath("raw", *folders, "anat", f"{name}.nii.gz")
            path.parent.mkdir(parents=True, exist_ok=True)
            image, step = head["t1" if "T1w" in name else "t2"], thick or 4 - 3 * ("T1w" in name)
            write_image(path, image.data[..., ::step], image.affine * [1, 1, step, 1])
        return tmp_path / "raw"

    return write


@pytest.fixture
def run(tmp_path, cluster):
    return lambda **options: mpflow.cohort(
        tmp_path / "raw", tmp_path / "out", scheduler=cluster, **(QUICK | options)
    )


def summary(tmp_path):
    with (tmp_path / "out/summary.tsv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def pairs(root, **choice):
    def short(path):
        return path and path.name.removeprefix("sub-01_").removesuffix(".nii.gz")

    found = [pair for visit in find_visits(root) for pair in pair_scans(visit, Choice(**choice))]
    return {short(pair.scan): short(pair.aux) for pair in found}


def test_each_run_is_paired_within_its_session(add):
    runs = [f"sub-01_ses-a_run-{n}_{suffix}" for n in (1, 2) for suffix in ("T1w", "T2w")]
    root = add(*runs, "sub-01_ses-b_T2w", "sub-01_ses-b_part-phase_T2w", "sub-01_ses-b_defacemask")
    assert pairs(root) == {
        "ses-a_run-1_T2w": "ses-a_run-1_T1w",
        "ses-a_run-2_T2w": "ses-a_run-2_T1w",
        "ses-b_T2w": None,
    }


def test_the_sharpest_other_contrast_guides_unless_one_is_named(add):
    add("sub-01_T2w")
    add("sub-01_FLAIR", thick=1)
    root = add("sub-01_T1w", thick=2)
    assert pairs(root) == {"T1w": "FLAIR", "T2w": "FLAIR"}
    assert pairs(root, contrasts=["t2"], aux_contrast="t1") == {"T2w": "T1w"}
    assert pairs(root, contrasts=["t2"], aux_contrast="none") == {"T2w": None}
    assert pairs(root, contrasts=["flair"], sharp_too=True) == {"FLAIR": "T1w"}
    assert pairs(add("sub-01_T1w")) == {"T2w": "T1w"}


@pytest.mark.parametrize(
    ("worse", "sidecar", "shift"),
    [
        ("ce-gad", {}, 0),
        ("acq-mpragePost", {}, 0),
        ("acq-a", {"ContrastBolusIngredient": "GADOLINIUM"}, 0),
        ("acq-cspine", {}, 0),
        ("acq-a", {"BodyPartExamined": "NECK"}, 0),
        ("acq-a", {}, -170),
        ("acq-a", {}, -10),
    ],
)
def test_the_plain_brain_t1_guides(add, head, worse, sidecar, shift):
    root = add("sub-01_T2w")
    path = root / f"sub-01/anat/sub-01_{worse}_T1w.nii.gz"
    moved = nib.affines.from_matvec(np.eye(3), [0, 0, shift]) @ head["t1"].affine
    write_image(path, head["t1"].data, moved)
    path.with_name(f"sub-01_{worse}_T1w.json").write_text(json.dumps(sidecar))
    assert pairs(root) == {"T2w": f"{worse}_T1w"}
    add("sub-01_rec-norm_T1w")
    plain = '{"ContrastBolusAgent": "", "BodyPartExamined": "HEADNECK"}'
    path.with_name("sub-01_rec-norm_T1w.json").write_text(plain)
    assert pairs(root) == {"T2w": "rec-norm_T1w"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_is_summarised_and_linked(add, run, tmp_path):
    add(os.fsdecode(b"sub-01_acq-M\xfcller_T2w"))
    run()
    assert [row["status"] for row in summary(tmp_path)] == ["doubtful"]
    assert "acq-M%FCller_desc-mpflow" in (tmp_path / "out/summary.html").read_text("utf-8")
    assert run()[0].reused


def test_a_result_is_that_of_reconstruct(add, run, tmp_path):
    root = add("sub-01_T1w", "sub-01_T2w")
    run(recipe="default")
    alone = mpflow.reconstruct(
        root / T2, root / "sub-01/anat/sub-01_T1w.nii.gz", settings=QUICK["settings"]
    )
    saved = nib.load(tmp_path / "out" / RESULT)
    np.testing.assert_array_equal(saved.get_fdata(), alone.data)
    np.testing.assert_allclose(saved.affine, alone.affine)


def test_bad_subjects_come_first_and_do_not_stop_the_rest(add, cluster, tmp_path, capsys):
    root = add(*(f"sub-0{n}_{suffix}" for n in range(1, 6) for suffix in ("T1w", "T2w")))
    add("sub-06_T2w", "sub-07_T1w")
    cut = root / "sub-02/anat/sub-02_T2w.nii.gz"
    cut.write_bytes(cut.read_bytes()[:5000])
    (root / "sub-03/anat/sub-03_T1w.nii.gz").write_text("not an image")
    nib.save(nib.load(root / T2), root / "sub-04/anat/sub-04_T2w.nii")
    (root / "sub-05/anat/sub-05_T2w.nii.gz").unlink()
    (root / "sub-05/anat/sub-05_T2w.nii.gz").symlink_to("never fetched")
    command = ["cohort", str(root), str(tmp_path / "out"), "participant", "--recipe", "interpolate"]
    with pytest.raises(MpflowError, match="failed: sub-02_T2w"):
        app([*command, "--set", "register=false", "--scheduler", cluster.scheduler_address])

    rows = summary(tmp_path)
    assert [row["scan"][4:6] for row in rows[:5]] == ["02", "03", "04", "04", "05"]
    assert {row["status"] for row in rows[:5]} == {"failed"}
    causes = ["truncated", "sub-03_T1w.nii.gz", "keep one", "keep one", "No such file"]
    assert all(cause in row["notes"] for cause, row in zip(causes, rows, strict=False))
    by_subject = {row["scan"][4:6]: row for row in rows}
    assert "no other contrast" in by_subject["06"]["notes"]
    assert [by_subject[n]["status"] for n in ("06", "07")] == ["doubtful", "skipped"]
    assert sorted(path.name[4:6] for path in tmp_path.glob("out/sub-*/anat/*")) == sorted(
        ["01", "06"] * 3
    )
    assert "5 failed" in capsys.readouterr().out

    add("sub-03_T1w")
    labels = ["--participant_label", "03", "sub-01", "--scheduler", cluster.scheduler_address]
    app([*command, "--set", "register=false", *labels], result_action="return_value")
    assert "1 kept from an earlier run" in capsys.readouterr().out
    assert len(summary(tmp_path)) == len(rows)
    assert [row["status"] for row in summary(tmp_path)].count("failed") == 4


def test_doubts_put_a_scan_ahead_of_the_sound_ones(add, run, head, tmp_path):
    root = add(*(f"sub-0{n}_{suffix}" for n in (1, 2, 3) for suffix in ("T1w", "T2w")))
    write_image(root / "sub-02/anat/sub-02_T1w.nii.gz", head["t1"].data[:24], head["t1"].affine)
    run(recipe="tv", participants=["01", "02"], settings={"register": False, "noise": 20.0})
    run(participants="03", settings={"register": False, "noise": 0.0})
    third, second, first = summary(tmp_path)
    assert (first["scan"], first["status"]) == (T2, "done")
    assert second["status"] == "doubtful" and re.search("covers (5[5-9]|6[0-2])%", second["notes"])
    assert third["status"] == "doubtful" and "departs from the scan" in third["notes"]


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        (lambda raw, out: os.utime(raw / T2, (1, 1)), False),
        (lambda raw, out: (raw / "T1map.json").write_text("{}"), False),
        (lambda raw, out: shutil.copy(raw / "sub-01/anat/sub-01_T1w.nii.gz", raw / "x"), False),
        (lambda raw, out: nib.save(nib.load(raw / T2).slicer[1:], raw / T2), True),
        (lambda raw, out: (raw / "sub-01/anat/sub-01_T1w.nii.gz").unlink(), True),
        (lambda raw, out: (raw / "T2w.json").write_text('{"SliceThickness": 3}'), True),
        (lambda raw, out: (out / RESULT).unlink(), True),
        (lambda raw, out: (out / RESULT).write_bytes(b""), True),
        (lambda raw, out: next(out.glob("logs/**/*.json")).write_text("{"), True),
    ],
)
def test_only_a_change_of_content_redoes_a_scan(add, run, tmp_path, change, redone):
    root = add("sub-01_T1w", "sub-01_T2w")
    (root / "dataset_description.json").write_text("{}")
    run()
    change(root, tmp_path / "out")
    [outcome] = run()
    assert outcome.result == RESULT and outcome.reused is not redone
    assert run()[0].reused


def test_another_recipe_redoes_a_scan_and_a_failed_redo_says_so(add, run, tmp_path):
    root = add("sub-01_T1w", "sub-01_T2w")
    run()
    assert not run(seed=1)[0].reused
    (root / T2).write_text("damaged")
    [outcome] = run(seed=1)
    assert outcome.status == "failed" and "from an earlier run" in outcome.notes[-1]


def test_a_standard_deviation_map_goes_with_the_recipe_that_made_it(add, run, tmp_path):
    add("sub-01_T2w")
    run(recipe="draw", samples=2, settings=["sampler.steps=2"])
    [spread] = tmp_path.glob("out/sub-01/anat/*_std.nii.gz")
    run()
    assert not spread.exists()


def test_an_unconfirmed_aux_and_a_readers_note_are_doubts(add, run, tmp_path, monkeypatch):
    def unconfirmed(*args, **kwargs):
        result = mpflow.reconstruct(*args, **kwargs)
        result.inferred["registration"]["same_head"] = "unconfirmed"
        return result

    monkeypatch.setattr(task, "reconstruct", unconfirmed)
    root = add("sub-01_T1w", "sub-01_T2w")
    sidecar = '{"SliceThickness": 2, "SpacingBetweenSlices": 2}'
    (root / "sub-01/anat/sub-01_T2w.json").write_text(sidecar)
    [outcome] = run(settings=[])
    assert outcome.status == "doubtful"
    assert "same head" in outcome.notes[-2] and "resampled" in outcome.notes[-1]


def test_users_text_stays_text(add, run, tmp_path, monkeypatch):
    add('sub-01_acq-<i>"x_T2w')

    def fail(*args, **kwargs):
        raise MpflowError("=1+1\t<script>\nnext")

    monkeypatch.setattr(task, "reconstruct", fail)
    run()
    [row] = summary(tmp_path)
    assert row["notes"] == "'=1+1 <script> next" and '<i>"x' in row["scan"]
    page = (tmp_path / "out/summary.html").read_text(encoding="utf-8")
    assert "<script>" not in page and "<i>" not in page and "&lt;script&gt;" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"participants": "011"}, "unknown subject 'sub-011'; did you mean 'sub-01'"),
        ({"sessions": "a"}, "unknown session 'ses-a'"),
        ({"aux_contrast": "flair"}, "unknown contrast 'flair'"),
        ({"contrasts": "T1w"}, "no chosen scan has voxels longer"),
        ({"workers": 2}, "brings its own workers"),
        ({"recipe": "defualt"}, "unknown recipe"),
    ],
)
def test_a_slip_is_refused_before_anything_is_written(add, run, tmp_path, options, message):
    add("sub-01_T1w", "sub-01_T2w")
    with pytest.raises(MpflowError, match=message):
        run(**options)
    assert not (tmp_path / "out").exists()


def test_another_dataset_is_not_written_over(add, run, tmp_path):
    root = add("sub-01_T1w", "sub-01_T2w")
    with pytest.raises(MpflowError, match="it is the input"):
        mpflow.cohort(root, root)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/dataset_description.json").write_text('{"GeneratedBy": [{"Name": "other"}]}')
    with pytest.raises(MpflowError, match="another dataset"):
        run()


def test_the_bids_validator_accepts_the_output(add, run, tmp_path):
    pytest.importorskip("bids_validator_deno")
    add(
        "sub-01_ses-a_T1w", "sub-01_ses-a_acq-x_run-1_T2w", "sub-02_ses-a_FLAIR", "sub-03_ses-a_T1w"
    )
    run()
    (tmp_path / "out/sub-02/ses-a/anat/sub-02_ses-a_desc-mpflow_FLAIR_std.nii.gz").touch()

    def errors():
        validator = Path(sys.executable).with_name("bids-validator-deno")
        done = subprocess.run(
            [validator, tmp_path / "out", "--format", "json"],
            capture_output=True,
            env=os.environ | {"DENO_NO_UPDATE_CHECK": "1"},
        )
        issues = json.loads(done.stdout)["issues"]["issues"]
        return [issue for issue in issues if issue["severity"] == "error"]

    assert errors() == []
    next(tmp_path.glob("out/sub-01/**/*_T2w.json")).write_text("{}")
    assert errors(), "the validator did not look at the images"


def test_sharp_headers_need_a_contrast_and_an_operator_as_the_message_says(add, run):
    add("sub-01_T2w", thick=1)
    with pytest.raises(MpflowError, match="--contrast and a --recipe that names an operator"):
        run()
    [outcome] = run(contrasts="t2", settings={"operator": {"name": "blur"}})
    assert outcome.result == RESULT
