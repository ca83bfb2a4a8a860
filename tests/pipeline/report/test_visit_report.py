"""The report of a visit."""

import re
import shutil

import numpy as np
import pytest
from nibabel.affines import from_matvec

import mpflow
from mpflow import MpflowError
from mpflow.data.phantom import head_phantom
from mpflow.scans.types import Image
from tests.pipeline.report.test_report import saved, thick

SHAPE = 56, 64, 48


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root, head = tmp_path_factory.mktemp("Jane Doe"), head_phantom(SHAPE, 3.0)
    (anat := root / "anat").mkdir()
    coronal = thick(head["t2"], 1)
    moved = Image(coronal.data * 1.2, from_matvec(np.eye(3), [4, 0, 0]) @ coronal.affine)
    saved(anat / "acq-ax_T2w.nii", thick(head["t2"], 2))
    saved(anat / "acq-cor_T2w.nii", moved)
    saved(anat / "acq-scout_T1w.nii", thick(head["t1"], 0))
    (anat / "acq-ax_FLAIR.nii").write_text("damaged")
    aux = saved(root / "earlier_T1w.nii", head["t1"])
    options = {"aux": aux, "voxel": 3, "reference": "acq-ax_T2w", "settings": ["views=1"]}
    mpflow.visit(anat, root / "out", **options)
    return root


def test_the_page_works_in_a_browser(study, in_browser):
    seen = in_browser(study / "out/report.html")
    stacks = "Stack: acq-ax_T2w", "Stack: acq-cor_T2w"
    assert seen["titles"] == 3 * ["Result: T2w", *stacks, "Guide: earlier_T1w"]
    assert (seen["before"], seen["after"]) == ([1] * 5, [0] * 5)


def test_the_page_accounts_for_every_input(study, words):
    verdict, _, table = words(study / "out/report.html").partition("What went in")
    assert "acq-ax_FLAIR was left out" in verdict
    assert "scout" not in verdict
    assert "acq-scout_T1w T1w left out it is a localiser" in table
    row = re.search(r"acq-cor_T2w T2w 3 × 12 × 3 mm .*? ([\d.]+) mm, [\d.]+° ([\d.]+)", table)
    assert float(row[1]) == pytest.approx(4, abs=0.5)
    assert float(row[2]) == pytest.approx(1.2, abs=0.05)
    assert "Jane" not in verdict + table


def test_a_later_report_says_the_same(study, tmp_path, words):
    inputs = study / "out", study / "anat"
    with pytest.raises(MpflowError, match=r"made from earlier_T1w.*--aux"):
        mpflow.report(*inputs)
    later = mpflow.report(*inputs, study / "earlier_T1w.nii", tmp_path / "a.html")
    assert words(later) == words(study / "out/report.html")


def test_another_head_under_the_same_names_is_refused(study, tmp_path):
    anat = shutil.copytree(study / "anat", tmp_path / "anat")
    saved(anat / "acq-ax_T2w.nii", thick(head_phantom(SHAPE, 3.0, seed=1)["t2"], 2))
    with pytest.raises(MpflowError, match="not made from this acq-ax_T2w"):
        mpflow.report(study / "out", anat, study / "earlier_T1w.nii")
    with pytest.raises(MpflowError, match=r"holds no visit\.mpflow\.json"):
        mpflow.report(anat, anat)
