"""What a visit finds, what it leaves out, and what it does to the files around it."""

import json

import nibabel as nib
import numpy as np
import pytest

import mpflow
from mpflow.errors import MpflowError
from mpflow.pipeline.visit import result as visit_result
from tests.scans.formats.dicom_files import write_slices
from tests.stacks import changed, saved, stack

T1 = {"EchoTime": 12, "RepetitionTime": 500, "ScanningSequence": "SE"}


def quick(paths, output=None, **flags):
    return mpflow.visit(paths, output, recipe="interpolate", **flags)


def planned(paths, **flags):
    contrasts = mpflow.visit(paths, dry_run=True, **flags).record["contrasts"]
    return {label: plan["stacks"] for label, plan in contrasts.items()}


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def write_series(study, number, contrast, slices=range(12), **values):
    data = stack(contrast).get_fdata().astype(np.int16)
    values |= {"SeriesNumber": number, "PixelSpacing": [1, 1]}
    return write_slices(
        study / f"Smith {number}", slices, data, **{"ScanningSequence": "SE"} | values
    )


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "archive/Jo Smith/study"
    write_series(folder, 1, "t1", range(3), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **T1)
    write_series(folder, 2, "t2")
    write_series(folder, 3, "t2", ImageType=["DERIVED", "PRIMARY", "MPR"])
    write_series(folder, 4, "t2", DiffusionBValue=1000.0)
    write_series(folder, 5, "t1", **T1)
    write_series(folder, 6, "t1", ContrastBolusAgent="Secret", **T1)
    return folder


def test_files_and_each_level_of_a_bids_dataset_give_one_plan(anat):
    for paths in (anat, anat.parent, anat.parents[1], [anat, *anat.iterdir()], [*anat.iterdir()]):
        assert planned(paths) == {"T2w": ["sub-01_T2w"], "FLAIR": ["sub-01_FLAIR"]}


def test_a_dataset_of_several_visits_is_refused(anat):
    saved(anat.parents[1] / "sub-02/anat", T2w=stack("t2"))
    with pytest.raises(MpflowError, match=r"2 visits; pass one of them, such as .*sub-01.anat"):
        planned(anat.parents[1])


def test_images_of_no_use_are_left_out_each_with_its_reason(anat):
    image = stack("t2")
    unused = {
        "part-phase_T2w": (image, "not a magnitude"),
        "acq-scout_T2w": (image, "localiser"),
        "rec-reformat_T2w": (image, "reformat"),
        "acq-cspine_T2w": (image, "another part of the body"),
        "dwi": (image, "contrast is not known"),
        "acq-a_T2w": (image.slicer[:, :, :3], "too few slices"),
        "acq-b_T2w": (changed(image, np.zeros_like), "no signal"),
        "acq-c_T2w": (nib.Nifti1Image(image.get_fdata(), None), "no position"),
    }
    saved(anat, **{f"sub-01_{name}": image for name, (image, _) in unused.items()})
    left_out = mpflow.visit(anat, dry_run=True).left_out
    assert len(left_out) == len(unused)
    for name, (_, reason) in unused.items():
        assert reason in left_out[f"sub-01_{name}"]


def test_a_dicom_study_gives_its_anatomical_scans_and_stores_nothing_personal(study, tmp_path):
    damaged = write_series(study, 7, "t2") / "IM4"
    damaged.write_bytes(damaged.read_bytes()[:-900])
    (study / "Smith 2/stray").write_bytes(damaged.read_bytes()[:150])
    result = quick(study, tmp_path / "out")
    assert set(result.volumes) == {"T2w", "T1w", "ce-gad_T1w"}
    for number, reason in {1: "localiser", 3: "reformat", 4: "diffusion", 7: "IM4"}.items():
        assert reason in result.left_out[f"series-{number}"]
    for name in ("visit.mpflow.json", "report.html"):
        text = (tmp_path / "out" / name).read_text("utf-8")
        assert not [word for word in ("Smith", "Secret", tmp_path.name) if word in text]


def test_a_dicom_study_can_be_the_guide_although_it_holds_a_localiser(anat, study):
    assert set(planned(anat, aux=study)) == {"T2w", "FLAIR"}


def test_damaged_files_do_not_stop_the_rest(anat, tmp_path):
    saved(anat, b_T2w=stack("t2", 0))
    (anat / "a_T2w.nii.gz").write_bytes((anat / "b_T2w.nii.gz").read_bytes()[:999])
    (anat / "b_T2w.json").write_text("{")
    result = quick(anat, tmp_path / "out")
    assert list(result.left_out) == ["a_T2w", "b_T2w"]
    assert set(result.volumes) == {"T2w", "FLAIR"}
    assert "Smith" not in (tmp_path / "out/visit.mpflow.json").read_text()


def test_a_stack_that_its_operator_refuses_does_not_take_its_contrast_with_it(tmp_path):
    study = tmp_path / "archive/patient/study"
    write_series(study, 1, "t2", SliceThickness=40)
    write_series(study, 2, "t2")
    result = quick(study, tmp_path / "out")
    assert result.record["contrasts"]["T2w"]["stacks"] == ["series-2"]
    assert "--set operator.width=1" in result.left_out["series-1"]
    assert not quick(study, settings=["operator.width=1"]).left_out


def test_contrasts_are_corrected_and_a_dry_run_writes_nothing(run, tmp_path):
    saved(
        tmp_path / "in",
        scan=stack("t1", 1),
        a_T2w=stack("t2"),
        b_T2w=stack("flair"),
        c_T2w=stack("t2"),
    )
    assert "add --contrast scan=T2w" in run("visit in --dry-run")[1]
    flags = "--contrast scan=ce-gad_T1w --contrast in/b_T2w.nii.gz=flair --contrast c_T2w=none"
    status, printed = run(f"visit in -o out --dry-run --reference scan.nii.gz {flags}")
    assert not status
    for line in (
        "position of scan.",
        "ce-gad_T1w: from scan",
        "FLAIR: from b_T2w, guided by",
        "Left out c_T2w",
    ):
        assert line in printed
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "as in -o out"),
        ("-o out --contrast FLAIR", "INPUT=CONTRAST"),
        ("-o out --contrast T2=flair", "T2w"),
        ("-o out --contrast T2w=../up", "is written like"),
        ("-o out --contrast T2w=flari", "flair"),
        ("-o out --contrast T2w=none", "none of the visit's scans can be used"),
        ("-o out --voxel 0", "voxel size must be"),
        ("-o out --voxel 0.01", "too large"),
        ("-o out --recipe thick5", "must not name one"),
        ("-o out --aux scan.nii.gz", "add --contrast scan=T2w"),
        ("-o out --aux scan.nii.gz --contrast scan=T1w --reference scan", "only a guide"),
        ("scan.nii.gz -o out --reference scan", "cannot be the reference"),
        ("missing -o out", "no such file"),
        ("-o .", "the output is one of the inputs"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(run, tmp_path, flags, message):
    before = contents(saved(tmp_path, T2w=stack("t2"), scan=stack("t1", 1)))
    assert message in run(f"visit T2w.nii.gz {flags}")[0]
    assert contents(tmp_path) == before


def test_too_many_stacks_are_refused_before_any_is_read(tmp_path):
    for index in range(33):
        (tmp_path / f"run-{index}_T2w.nii").touch()
    with pytest.raises(MpflowError, match=r"33 stacks in this visit.* 32"):
        planned(tmp_path)


def test_a_rerun_removes_its_own_stale_files_and_no_others(anat):
    inputs = contents(anat)
    quick(anat, anat)
    (anat / "transforms/mine.tfm").write_text("kept")
    quick(anat / "sub-01_T2w.nii.gz", anat)
    after = contents(anat)
    ours = {"T2w.nii.gz", "report.html", "transforms/sub-01_T2w.tfm"}
    assert set(after) == {*inputs, *ours, "visit.mpflow.json", "transforms/mine.tfm"}
    assert set(json.loads(after["visit.mpflow.json"])["files"]) == ours
    assert after.items() >= inputs.items()
    with pytest.raises(MpflowError, match="the output is one of the inputs"):
        quick(anat / "sub-01_FLAIR.nii.gz", anat, aux=anat / "T2w.nii.gz")


def test_a_write_that_fails_leaves_the_earlier_results_whole(anat, tmp_path, monkeypatch):
    def fail_at_the_last(path, *rest):
        if path.name == "FLAIR.nii.gz":
            raise OSError(28, "No space left on device")
        path.write_bytes(b"new")

    quick(anat / "sub-01_T2w.nii.gz", tmp_path / "out", voxel=2)
    before = contents(tmp_path / "out")
    monkeypatch.setattr(visit_result, "write_image", fail_at_the_last)
    with pytest.raises(MpflowError, match="No space left"):
        quick(anat, tmp_path / "out")
    assert contents(tmp_path / "out") == before
