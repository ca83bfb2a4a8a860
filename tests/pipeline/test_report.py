"""The report, as a browser sees it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

import mpflow
from mpflow import MpflowError
from mpflow.data.phantom import head_phantom
from mpflow.scans.write import write_image

NAME = "<img src=x onerror=alert(1)>&{{7}}.nii.gz"
PROBE = """<script>onload = () => {
  const all = selector => [...document.querySelectorAll(selector)];
  const shown = () => all(".plane:first-of-type .slice").findIndex(s => s.offsetHeight);
  const before = shown(), slider = document.querySelector("input");
  slider.value = 0; slider.dispatchEvent(new Event("input"));
  document.body.dataset.probe = JSON.stringify({
    before, after: shown(), heading: document.querySelector("h1").textContent,
    broken: [...document.images].filter(i => !i.naturalWidth).length,
    titles: all(".slice:first-of-type figcaption").map(c => c.textContent),
    planes: all(".plane h2").map(h => h.textContent)});
}</script>"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, head = tmp_path_factory.mktemp("Jane Doe"), head_phantom((48, 56, 20))
    write_image(folder / "t1.nii.gz", head["t1"].data, head["t1"].affine)
    mpflow.simulate(head["t2"], folder / NAME)
    mpflow.reconstruct(folder / NAME, folder / "t1.nii.gz", folder / "out.nii.gz", report=True)
    return folder


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_works_in_a_browser(folder, tmp_path):
    page = tmp_path / "page.html"
    page.write_text((folder / "out_report.html").read_text("utf-8") + PROBE, "utf-8")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", *quiet]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    call = ["chromium", *flags, f"--user-data-dir={tmp_path}/profile", "--dump-dom", page.as_uri()]
    dom = subprocess.run(call, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search('data-probe="(.*?)"', dom)[1]))
    assert seen["heading"] == f"{NAME}, guided by t1.nii.gz"
    assert (seen["broken"], seen["before"], seen["after"]) == (0, 3, 0)
    assert seen["planes"] == ["Axial", "Coronal", "Sagittal"]
    assert seen["titles"] == 3 * [
        *("Measurement", "Unguided", "Guided", "What the aux changed"),
        *("Registration", "Residual", "Uncertainty"),
    ]


def test_the_page_stands_alone_and_names_no_folder(folder):
    page = (folder / "out_report.html").read_text("utf-8")
    assert all(link.startswith("data:") for link in re.findall('(?:src|href)="(.{5})', page))
    assert "Jane" not in page + (folder / "out.mpflow.json").read_text()


def test_a_later_report_is_the_same_page(folder, tmp_path):
    later = mpflow.report(
        folder / "out.nii.gz", folder / NAME, folder / "t1.nii.gz", tmp_path / "a.html"
    )
    assert later.read_text("utf-8") == (folder / "out_report.html").read_text("utf-8")


def test_a_report_from_other_files_is_refused(folder, tmp_path):
    with pytest.raises(MpflowError, match="made with an aux"):
        mpflow.report(folder / "out.nii.gz", folder / NAME)
    mpflow.simulate(head_phantom((48, 56, 20))["flair"], other := tmp_path / "flair.nii")
    with pytest.raises(MpflowError, match="not made from"):
        mpflow.report(folder / "out.nii.gz", other, folder / "t1.nii.gz")
