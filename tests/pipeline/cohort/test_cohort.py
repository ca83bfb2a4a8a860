"""Cohorts, on a Dask cluster inside this process. test_cohort_workers.py starts real workers."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from distributed import LocalCluster

import mpflow
from mpflow import MpflowError
from mpflow.cli import app
from mpflow.data.phantom import head_phantom
from mpflow.pipeline.cohort import task
from mpflow.scans.write import write_image

QUICK = {"recipe": "interpolate", "settings": {"register": False}}
T2 = "sub-01/anat/sub-01_T2w.nii.gz"
T1 = "sub-01/anat/sub-01_T1w.nii.gz"
RESULT = "sub-01/anat/sub-01_space-visit_desc-mpflow_T2w.nii.gz"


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


def short(path):
    return path and Path(path).name.removeprefix("sub-01_").removesuffix(".nii.gz")


def guides(outcomes):
    """The guide of each scan that gets a result."""
    return {short(o.scan): short(o.aux) for o in outcomes if o.result}


def of(scan, outcomes):
    [outcome] = (outcome for outcome in outcomes if outcome.scan == scan)
    return outcome


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_dry_run_plans_each_session_apart_and_lists_what_it_passes_over(add, tmp_path, capsys):
    runs = [f"sub-01_ses-a_run-{n}_{suffix}" for n in (1, 2) for suffix in ("T1w", "T2w")]
    root = add(*runs, "sub-01_ses-b_T2w", "sub-01_ses-b_part-phase_T2w", "sub-01_ses-b_defacemask")
    add("sub-02_acq-scout_T1w")
    (root / "sub-02/anat/t2.mgz").touch()
    outcomes = mpflow.cohort(root, tmp_path / "out", dry_run=True)
    assert guides(outcomes) == {
        "ses-a_run-1_T1w": None,
        "ses-a_run-1_T2w": "ses-a_run-1_T1w",
        "ses-a_run-2_T2w": "ses-a_run-1_T1w",
        "ses-b_T2w": None,
    }
    assert len({outcome.result for outcome in outcomes} - {None}) == 3
    reasons = {short(o.scan): o.notes[0] for o in outcomes if o.status == "skipped"}
    expected = {
        "ses-a_run-2_T1w": "made from sub-01_ses-a_run-1_T1w alone",
        "ses-b_part-phase_T2w": "not a magnitude",
        "ses-b_defacemask": "--contrast can name it",
        "sub-02_acq-scout_T1w": "localiser",
        "t2.mgz": "BIDS name",
    }
    assert reasons.keys() == expected.keys()
    assert all(text in reasons[name] for name, text in expected.items())

    command = ["cohort", str(root), str(tmp_path / "out"), "participant", "--dry-run"]
    app(command, result_action="return_value")
    said = capsys.readouterr().out
    assert "guided by sub-01_ses-a_run-1_T1w.nii.gz" in said and "t2.mgz" in said
    assert not (tmp_path / "out").exists()


def test_flags_limit_what_is_written_and_what_guides(add, run):
    add("sub-01_T2w", "sub-01_inplaneT2")
    add("sub-01_FLAIR", thick=1)
    add("sub-01_T1w", thick=2)
    run = partial(run, dry_run=True)
    assert guides(run()).keys() == {"T1w", "T2w", "FLAIR"}
    assert guides(run(contrasts="t1")) == {"T1w": "FLAIR"}
    assert guides(run(contrasts="t2", aux_contrast="t1")) == {"T2w": "T1w"}
    assert guides(run(contrasts="t2", aux_contrast="none")) == {"T2w": None}
    assert guides(run(contrasts="inplaneT2", aux_contrast="flair")) == {"inplaneT2": "FLAIR"}


@pytest.mark.parametrize(
    ("worse", "sidecar"),
    [
        ("ce-gad", {}),
        ("acq-mpragePost", {}),
        ("acq-a", {"ContrastBolusIngredient": "GADOLINIUM"}),
        ("acq-cspine", {}),
        ("acq-a", {"BodyPartExamined": "NECK"}),
    ],
)
def test_the_plain_brain_t1_guides(add, run, worse, sidecar):
    root = add("sub-01_T2w", f"sub-01_{worse}_T1w")
    path = root / f"sub-01/anat/sub-01_{worse}_T1w.nii.gz"
    path.with_name(f"sub-01_{worse}_T1w.json").write_text(json.dumps(sidecar))
    add("sub-01_rec-norm_T1w")
    plain = '{"ContrastBolusAgent": "", "BodyPartExamined": "HEADNECK"}'
    path.with_name("sub-01_rec-norm_T1w.json").write_text(plain)
    assert guides(run(dry_run=True))["T2w"] == "rec-norm_T1w"


@pytest.mark.parametrize("other", ["neck", "cropped"])
def test_a_t1_that_misses_the_brain_does_not_displace_the_whole_one(add, run, head, other):
    root, t1 = add("sub-01_T2w", "sub-01_rec-norm_T1w"), head["t1"]
    data, affine = t1.data[..., :12], t1.affine
    if other == "neck":
        data = np.random.default_rng(0).permutation(t1.data.ravel()).reshape(t1.data.shape)
        affine = nib.affines.from_matvec(np.eye(3), [0, 0, -170]) @ affine
    write_image(root / "sub-01/anat/sub-01_acq-a_T1w.nii.gz", data, affine)
    outcomes = run(settings=[])
    assert guides(outcomes) == {"T2w": "rec-norm_T1w", "rec-norm_T1w": None}
    assert "failed" not in [outcome.status for outcome in outcomes]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_is_summarised_and_linked(add, run, tmp_path):
    add(os.fsdecode(b"sub-01_acq-M\xfcller_T2w"))
    run()
    assert [row["status"] for row in summary(tmp_path)] == ["doubtful"]
    assert f'href="./{RESULT}"' in (tmp_path / "out/summary.html").read_text("utf-8")
    assert run()[0].reused


def test_the_results_are_those_of_visit(add, run, tmp_path):
    root = add("sub-01_T1w", "sub-01_T2w")
    outcomes = run(recipe="default", voxel=1.2)
    alone = mpflow.visit(root / "sub-01/anat", voxel=1.2, settings=QUICK["settings"])
    for scan, label in (T1, "T1w"), (T2, "T2w"):
        saved = nib.load(tmp_path / "out" / of(scan, outcomes).result)
        np.testing.assert_array_equal(saved.get_fdata(), alone.volumes[label].data)
        np.testing.assert_allclose(saved.affine, alone.volumes[label].affine, atol=1e-5)
    assert of(T2, outcomes).aux == T1
    sidecar = json.loads((tmp_path / "out" / RESULT.replace(".nii.gz", ".json")).read_text())
    assert sidecar["Sources"] == [f"bids:raw:{T2}", f"bids:raw:{T1}"]
    page = (tmp_path / "out/summary.html").read_text("utf-8")
    links = {Path(link).name for link in re.findall(r'(?:href|src)="(.*?)"', page)}
    written = {path.name for path in (tmp_path / "out/sub-01/anat").iterdir()}
    assert {"sub-01_report.html", "sub-01_picture.png"} <= links <= written
    assert {"sub-01_T2w_to-visit_xfm.tfm", "sub-01_visit.mpflow.json"} <= written


def test_bad_subjects_come_first_and_do_not_stop_the_rest(add, cluster, tmp_path, capsys):
    root = add(*(f"sub-0{n}_{suffix}" for n in range(1, 6) for suffix in ("T1w", "T2w")))
    add("sub-06_T2w", "sub-07_T1map")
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
    causes = ["truncated", "NIfTI", "keep one", "keep one", "No such file"]
    assert all(cause in row["notes"] for cause, row in zip(causes, rows, strict=False))
    by_subject = {row["scan"][4:6]: row for row in rows}
    assert "no other scan" in by_subject["06"]["notes"]
    assert [by_subject[n]["status"] for n in ("06", "07")] == ["doubtful", "skipped"]
    made = sorted(path.name[4:6] + path.name[-10:-7] for path in tmp_path.glob("out/*/*/*.nii.gz"))
    assert made == ["01T1w", "01T2w", "02T1w", "03T2w", "04T1w", "05T1w", "06T2w"]
    assert "5 failed" in capsys.readouterr().out

    add("sub-03_T1w")
    labels = ["--participant_label", "03", "sub-01", "--scheduler", cluster.scheduler_address]
    app([*command, "--set", "register=false", *labels], result_action="return_value")
    assert "2 kept from an earlier run" in capsys.readouterr().out
    assert len(summary(tmp_path)) == len(rows)
    assert [row["status"] for row in summary(tmp_path)].count("failed") == 4


def test_doubts_put_a_scan_ahead_of_the_sound_ones(add, run, head, tmp_path):
    root = add(*(f"sub-0{n}_{suffix}" for n in (1, 2, 3) for suffix in ("T1w", "T2w")))
    write_image(root / "sub-02/anat/sub-02_T1w.nii.gz", head["t1"].data[:24], head["t1"].affine)
    run(recipe="tv", participants=["01", "02"], settings={"register": False, "noise": 20.0})
    run(participants="03", settings={"register": False, "noise": 0.0})
    third, second, first = (row for row in summary(tmp_path) if "T2w" in row["scan"])
    assert (first["scan"], first["status"]) == (T2, "done")
    assert second["status"] == "doubtful" and re.search(
        "covers only (5[5-9]|6[0-2])%", second["notes"]
    )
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
        (lambda raw, out: shutil.copy(raw / T1, raw / "sub-01/anat/sub-01_mask.nii.gz"), False),
        (lambda raw, out: (out / "sub-01/anat/sub-01_report.html").unlink(), True),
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
    outcome = of(T2, run())
    assert outcome.result == RESULT and outcome.reused is not redone
    assert of(T2, run()).reused


def test_another_recipe_redoes_a_scan_and_a_failed_redo_says_so(add, run, tmp_path):
    root = add("sub-01_T1w", "sub-01_T2w")
    run()
    assert not run(seed=1)[0].reused
    before = contents(tmp_path / "out/sub-01")
    (root / T2).write_text("damaged")
    outcome = of(T2, run(seed=1))
    assert outcome.status == "failed" and "from an earlier run" in outcome.notes[-1]
    assert contents(tmp_path / "out/sub-01") == before


def test_new_weights_in_a_when_table_redo_a_visit(add, run, tmp_path):
    add("sub-01_T2w")
    weights = tmp_path / "unrolled.safetensors"
    shutil.copy(Path(__file__).parents[2] / "released/stored/unrolled.safetensors", weights)
    own = {"when": {"super-resolution": {"prior": {"weights": str(tmp_path)}}}}
    run = partial(run, recipe="default", settings=own)
    [first] = run()
    assert first.result and run()[0].reused, first.notes
    content = bytearray(weights.read_bytes())
    content[-4] ^= 1
    weights.write_bytes(content)
    [outcome] = run()
    assert outcome.result and not outcome.reused


def test_runs_on_one_contrast_each_add_up_and_never_mix_settings(add, run, tmp_path):
    add("sub-01_T1w", "sub-01_T2w", "sub-01_FLAIR")
    assert "only guides" in of(T1, run(contrasts="t2")).notes[0]
    assert [path.name for path in tmp_path.glob("out/*/*/*.nii.gz")] == [Path(RESULT).name]
    assert guides(run(contrasts="flair")).keys() == {"T2w", "FLAIR"}
    assert of(T2, run(contrasts="t2")).reused
    before = contents(tmp_path / "out")
    with pytest.raises(MpflowError, match="--contrast flair t2"):
        run(contrasts="t2", voxel=2)
    assert contents(tmp_path / "out") == before
    assert guides(run(contrasts=["flair", "t2"], voxel=2)).keys() == {"T2w", "FLAIR"}


def test_what_release_0_1_0_wrote_stays_and_is_told_apart(add, run, tmp_path):
    add("sub-01_T2w", "sub-02_T2w", "sub-03_T2w")
    out, old = tmp_path / "out", "sub-01/anat/sub-01_desc-mpflow_T2w.nii.gz"
    log = {"format": 1, "aux": None, "fingerprint": "0a", "reused": False}
    made = {"status": "done", "notes": [], "result": old, "misfit": 0.5, "noise": 0.01}
    failed = {"status": "failed", "notes": ["cut"], "result": None, "misfit": None, "noise": None}
    files = {old: "an image", ".bidsignore": "logs\nmine\n"}
    for number, fields in enumerate((made, failed, failed), 1):
        scan = T2.replace("01", f"0{number}")
        files[f"logs/{scan}.json"] = json.dumps(log | fields | {"scan": scan})
    for name, text in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text(text)
    assert not any(outcome.reused for outcome in run(participants=["01", "02"]))

    assert all((out / name).read_text().startswith(text) for name, text in files.items())
    assert "*_xfm.tfm" in (out / ".bidsignore").read_text()
    rows = summary(tmp_path)
    assert [row["scan"][:6] for row in rows if row["status"] == "failed"] == ["sub-03"]
    notes = {row["result"]: row["notes"] for row in rows}
    assert "earlier release" in notes[old] and "earlier release" not in notes[RESULT]


def test_a_standard_deviation_map_goes_with_the_recipe_that_made_it(add, run, tmp_path):
    add("sub-01_T2w")
    run(recipe="draw", samples=2, settings=["sampler.steps=2"])
    [spread] = tmp_path.glob("out/sub-01/anat/*_std.nii.gz")
    run()
    assert not spread.exists()


def test_an_unconfirmed_aux_and_a_readers_note_are_doubts(add, run, tmp_path, monkeypatch):
    def unconfirmed(*args, **kwargs):
        result = mpflow.visit(*args, **kwargs)
        result.record["contrasts"]["T2w"]["inferred"]["guides"][0]["same_head"] = "unconfirmed"
        return result

    monkeypatch.setattr(task, "visit", unconfirmed)
    root = add("sub-01_T1w", "sub-01_T2w")
    sidecar = '{"SliceThickness": 2, "SpacingBetweenSlices": 2}'
    (root / "sub-01/anat/sub-01_T2w.json").write_text(sidecar)
    outcome = of(T2, run(settings=[]))
    assert outcome.status == "doubtful"
    assert "same head" in outcome.notes[-2] and "resampled" in outcome.notes[-1]


def test_users_text_stays_text(add, run, tmp_path, monkeypatch):
    add('sub-01_acq-<i>"x_T2w')

    def fail(*args, **kwargs):
        raise MpflowError("=1+1\t<script>\nnext")

    monkeypatch.setattr(task, "visit", fail)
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
        ({"voxel": 0}, "voxel size"),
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
    add("sub-01_ses-a_T1w", "sub-01_ses-a_ce-gad_T1w", "sub-01_ses-a_acq-x_run-1_T2w")
    add("sub-02_ses-a_FLAIR", "sub-03_ses-a_T1w")
    assert all(outcome.result for outcome in run())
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


def test_no_guide_is_no_doubt_if_none_was_wanted(add, run):
    add("sub-01_T2w")
    settings = {"register": False, "noise": 20.0}
    assert run(recipe="tv", settings=settings)[0].status == "doubtful"
    assert run(recipe="tv", settings=settings, aux_contrast="none")[0].status == "done"


def test_a_named_operator_runs_on_the_sharp_scans_of_the_named_contrast(add, run, tmp_path):
    root = add("sub-01_T1w", "sub-01_T2w", thick=1)
    assert of(T2, run(contrasts="t2")).misfit is None
    options = {"recipe": "deblur", "settings": {"register": False, "views": 1}}
    outcome = of(T2, run(contrasts="t2", **options))
    assert (outcome.result, outcome.aux) == (RESULT, T1)
    alone = mpflow.reconstruct(root / T2, root / T1, **options).data
    saved = nib.load(tmp_path / "out" / RESULT).get_fdata()
    np.testing.assert_allclose(saved, alone, atol=1e-4 * alone.max())


@pytest.mark.parametrize("given", ["sub-01/anat", RESULT])
def test_a_visit_of_a_cohort_can_be_reported_again(add, run, tmp_path, given):
    raw = add("sub-01_T2w", "sub-01_T1w", "sub-01_ce-gad_T1w")
    run()
    page = tmp_path / "out/sub-01/anat/sub-01_report.html"
    first = page.read_bytes()
    page.unlink()
    assert mpflow.report(tmp_path / "out" / given, raw / "sub-01/anat") == page
    assert page.read_bytes() == first
