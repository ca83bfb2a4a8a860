"""The report of one reconstruction."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import mpflow
from mpflow import MpflowError
from mpflow.cli import app
from mpflow.data.phantom import head_phantom
from mpflow.pipeline.report import evidence
from mpflow.scans.geometry import regrid
from mpflow.scans.types import Image
from mpflow.scans.write import write_image
from tests.released.make import STORED, scan_and_guide

NAME = "<img src=x onerror=alert(1)>&{{7}}.nii.gz"


def saved(path, image):
    write_image(path, image.data, image.affine)
    return path


def thick(image, axis, factor=4):
    data = np.moveaxis(image.data, axis, 0)
    data = np.moveaxis(data.reshape(-1, factor, *data.shape[1:]).mean(1), 0, axis)
    data = data + np.random.default_rng(axis).normal(0, 8, data.shape)
    return Image(np.abs(data).astype("f4"), regrid(image.affine, image.data.shape, data.shape))


@pytest.fixture
def no_draws(monkeypatch):
    """The uncertainty map takes most of a report's time."""
    monkeypatch.setattr(evidence, "_uncertainty", lambda *_: [])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, head = tmp_path_factory.mktemp("Jane Doe"), head_phantom((48, 56, 20))
    saved(folder / "t1.nii.gz", head["t1"])
    mpflow.simulate(head["t2"], folder / NAME)
    mpflow.reconstruct(folder / NAME, folder / "t1.nii.gz", folder / "out.nii.gz", report=True)
    return folder


def test_the_page_works_in_a_browser(folder, in_browser):
    seen = in_browser(folder / "out_report.html")
    assert seen["heading"] == f"{NAME}, guided by t1.nii.gz"
    assert (seen["before"], seen["after"]) == ([3] * 9, [0] * 9)  # the position and 8 pictures
    assert seen["planes"] == ["Axial", "Coronal", "Sagittal"]
    assert seen["titles"] == 3 * [
        *("Result", "Measurement", "Guide: t1.nii.gz", "Registration"),
        *("Unguided", "What the guide changed", "Residual", "Uncertainty"),
    ]


def test_the_page_stands_alone_and_names_no_folder(folder):
    page = (folder / "out_report.html").read_text("utf-8")
    assert all(link.startswith("data:") for link in re.findall('(?:src|href)="(.{5})', page))
    assert "Jane" not in re.sub('base64,[^"]*', "", page) + (folder / "out.mpflow.json").read_text()


def test_a_later_report_is_the_same_page(folder, tmp_path):
    later = mpflow.report(
        folder / "out.nii.gz", folder / NAME, folder / "t1.nii.gz", tmp_path / "a.html"
    )
    assert later.read_text("utf-8") == (folder / "out_report.html").read_text("utf-8")


def test_a_report_from_other_files_is_refused(folder, tmp_path):
    with pytest.raises(MpflowError, match="made with a guide; pass each with --aux"):
        mpflow.report(folder / "out.nii.gz", folder / NAME)
    mpflow.simulate(head_phantom((48, 56, 20))["flair"], other := tmp_path / "flair.nii")
    with pytest.raises(MpflowError, match="not made from"):
        mpflow.report(folder / "out.nii.gz", other, folder / "t1.nii.gz")


def test_the_page_tells_what_was_read_from_what_was_assumed(folder, tmp_path, words, no_draws):
    assert "5 mm assumed equal to the spacing" in words(folder / "out_report.html")
    scan = saved(tmp_path / "a_T2w.nii", thick(head_phantom((32, 32, 16))["t2"], 2))
    scan.with_suffix(".json").write_text('{"SliceThickness": 3}')
    settings = ["operator.profile=box", "noise=8"]
    mpflow.reconstruct(scan, None, tmp_path / "o.nii", settings=settings, report=True)
    row = "t2 from its name or header 1 × 1 × 4 mm from its header 3 mm from its header box from a"
    assert re.search(f"{row} setting [0-9.]+% from a setting", words(tmp_path / "o_report.html"))


def test_several_stacks_and_guides_on_the_command_line(tmp_path, monkeypatch, words, no_draws):
    monkeypatch.chdir(tmp_path)
    head = head_phantom((48, 48, 32))
    images = {"ax": thick(head["t2"], 2), "cor": thick(head["t2"], 1), "t1": head["t1"]}
    for name, image in (images | {"flair": thick(head["flair"], 2)}).items():
        saved(Path(f"{name}.nii"), image)
    scans, guides = ["ax.nii", "cor.nii"], ["t1.nii", "flair.nii"]
    mpflow.reconstruct(scans, guides, "o.nii", settings=["register=false", "views=1"])
    call = ["report", "o.nii", *scans, "--aux", guides[0], "--aux", guides[1]]
    app(call, result_action="return_value")
    text = words(Path("o_report.html"))
    assert "ax.nii and cor.nii, guided by t1.nii Check this result" in text
    assert "Guide 2 was not used, as it is nowhere sharper than the scan." in text
    assert all(f"{title}.nii" in text for title in ("Stack: ax", "Stack: cor", "Guide: flair"))
    with pytest.raises(MpflowError, match=r"not made from ax\.nii"):
        mpflow.report("o.nii", "ax.nii", guides)


def test_a_magnitude_is_held_against_kspace_with_a_free_phase(tmp_path, words, no_draws):
    def kspace(seed):
        image = head_phantom((64, 64, 1), 3.2, seed)["t2" if seed else "t1"].data[..., 0]
        x, y = np.mgrid[-1:1:64j, -1:1:64j]
        noise = np.random.default_rng(0).normal(0, 10, (64, 64, 2)) @ [1, 1j]
        k = np.fft.fft2(
            np.fft.ifftshift(image * np.exp(3j * (x * y + x) + 2j * (y > 0.3)) + noise),
            norm="ortho",
        )
        lines = np.arange(64)
        return (np.fft.fftshift(k) * ((lines % 3 == 2) | (lines == 33))).astype("c8")

    result = mpflow.reconstruct(kspace(1), None, out := tmp_path / "o.nii")
    assert result.inferred["phase"] == "free"
    text = words(mpflow.report(out, kspace(1)))
    assert "left and right are not known" in text
    assert "Axial" not in text
    with pytest.raises(MpflowError, match="does not explain"):
        mpflow.report(out, kspace(0))


def test_a_result_of_the_first_release_opens(tmp_path, monkeypatch, words, no_draws):
    monkeypatch.chdir(tmp_path)
    images = {name: x.astype("f4") for name, x in load_file(STORED / "images.safetensors").items()}
    shutil.copy(STORED / "unrolled.mpflow.json", "old.mpflow.json")
    saved(Path("old.nii"), Image(images["unrolled"], np.eye(4)))
    text = words(mpflow.report("old.nii", *scan_and_guide(images)))
    assert "found nothing wrong Measured again, the result differs from the scan by 0.07" in text
    assert "weights that made this result were not found" in text
    shutil.copy(STORED / "unrolled.safetensors", ".")
    assert "What the guide changed" in words(mpflow.report("old.nii", *scan_and_guide(images)))
