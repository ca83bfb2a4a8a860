"""No job replaces a file that it read, or leaves another run's files beside its own."""

import os
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from pydicom.data import get_testdata_file

import mpflow
from mpflow import MpflowError
from mpflow.data.phantom import head_phantom
from mpflow.scans.atomic import check_outputs
from mpflow.scans.read import read_image
from mpflow.scans.write import write_image
from mpflow_pamri.dense import DenseEncoders

QUICK = {"recipe": "interpolate"}
DRAWS = {"samples": 2, "settings": ["sampler.steps=2"]}


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = head_phantom((32, 32, 16))["t2"]
    write_image(Path("scan.nii"), image.data[..., ::2], image.affine * [1, 1, 2, 1])
    return Path("scan.nii")


def names():
    return sorted(path.name for path in Path().iterdir())


FORMS = {
    "path": str,
    "nibabel": nib.load,
    "rewrapped": lambda path: nib.Nifti1Image(nib.load(path).dataobj, nib.load(path).affine),
    "mapped": lambda path: nib.Nifti1Image(
        np.asarray(nib.load(path).dataobj), nib.load(path).affine
    ),
    "read": read_image,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_an_input_is_kept_however_it_was_passed(scan, form, monkeypatch):
    before, whole = scan.read_bytes(), scan.resolve()
    with pytest.raises(MpflowError, match="one of the inputs"):
        mpflow.reconstruct(form(scan), None, scan, **QUICK)
    with pytest.raises(MpflowError, match="one of the inputs"):
        mpflow.simulate(form(scan), scan)
    result = mpflow.reconstruct(form(scan), **QUICK)
    monkeypatch.chdir("..")
    with pytest.raises(MpflowError, match="one of the inputs"):
        result.save(whole)
    assert whole.read_bytes() == before


@pytest.mark.parametrize(
    ("given", "read"),
    [("k.cfl", "k.hdr"), ("k", "k.cfl"), ("p.hdr", "p.img.gz"), ("s.nii.gz", "s.json")],
)
def test_files_that_are_read_with_an_input_are_kept(tmp_path, given, read):
    for name in ("k.cfl", "k.hdr", "p.hdr", "p.img.gz", "s.nii.gz", "s.json", "other.json"):
        (tmp_path / name).write_text("{}")
    check_outputs([tmp_path / "other.json"], [tmp_path / given])
    with pytest.raises(MpflowError, match="one of the inputs"):
        check_outputs([tmp_path / read], [tmp_path / given])


def test_a_dicom_folder_keeps_its_series_but_may_hold_a_result(scan):
    Path("1.html").write_bytes(Path(get_testdata_file("MR_small.dcm", download=False)).read_bytes())
    check_outputs([scan], ["."])
    with pytest.raises(MpflowError, match="one of the inputs"):
        check_outputs([Path("1.html")], ["."])


def test_a_kernel_is_kept(scan):
    with Path("kernel.json").open("wb") as file:
        np.save(file, np.ones((3, 3)))
    with pytest.raises(MpflowError, match="one of the inputs"):
        mpflow.evaluate(
            scan, scan, "kernel.json", recipe="deblur", settings=["operator.kernel=kernel.json"]
        )


def test_a_new_result_removes_the_earlier_std_and_report(scan):
    mpflow.reconstruct(scan, None, "out.nii", report=True, **DRAWS)
    assert {"out_std.nii.gz", "out_report.html"} < set(names())
    with pytest.raises(MpflowError, match="one of the inputs"):
        mpflow.reconstruct(scan, nib.load("out_std.nii.gz"), "out.nii", **QUICK)
    mpflow.reconstruct(scan, None, "out.nii", **QUICK)
    assert names() == ["out.mpflow.json", "out.nii", "scan.nii"]
    mpflow.reconstruct(scan, None, "out.nii", recipe="out.mpflow.json")


def test_a_users_own_files_of_those_names_stay(scan):
    nib.save(nib.load(scan), "out_std.nii.gz")
    Path("out_report.html").write_text("<title>Radiology</title>")
    for _ in range(2):
        mpflow.reconstruct("out_std.nii.gz", None, "out.nii", **QUICK)
    assert {"out_std.nii.gz", "out_report.html"} < set(names())
    with pytest.raises(MpflowError, match="one of the inputs"):
        mpflow.reconstruct("out_std.nii.gz", None, "out.nii", **DRAWS)
    Path("flow.safetensors").write_text("weights")
    with pytest.raises(MpflowError, match="not a report"):
        mpflow.report("out.nii", "out_std.nii.gz", output="flow.safetensors")


def test_an_output_folder_called_shipped_is_a_folder(tmp_path, monkeypatch):
    weights = DenseEncoders.weights()
    encoders, written = weights.load(weights.find("shipped")), []
    monkeypatch.setattr("mpflow.weights.save_tensors", lambda path, *_: written.append(path))
    weights.save(Path("shipped"), encoders, {})
    assert written == [Path("shipped/dense-pamri.safetensors")]


def test_training_refuses_a_packages_weights(bids, tmp_path):
    (tmp_path / "weights").mkdir()
    (tmp_path / "__init__.py").touch()
    (tmp_path / "weights/pamri.safetensors").touch()
    with pytest.raises(MpflowError, match="installed weights"):
        mpflow.train("pamri", bids, tmp_path / "weights", settings=["trainer.schedule.steps=0"])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_need_not_be_utf8(scan, bids):
    odd = os.fsdecode(b"M\xfcller")
    mpflow.reconstruct(scan.rename(f"{odd}.nii"), None, f"{odd}/o.nii", report=True, **DRAWS)
    assert "ller.nii" in Path(odd, "o_report.html").read_text("utf-8")
    with pytest.raises(MpflowError, match="not valid UTF-8"):  # before it trains, and not after
        mpflow.train("prior", bids, odd, settings=["trainer.start=./absent/a/b"])
