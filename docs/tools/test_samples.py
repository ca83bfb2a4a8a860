"""Runs every sh and python block of the manual, page by page, on a small phantom.

A block with a title is written to that file. A console block is only shown.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mpflow
from mpflow.data.phantom import head_phantom
from mpflow.scans.write import write_image
from tests.conftest import bids  # noqa: F401

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
RUNNERS = {"sh": ["bash", "-euc"], "python": [sys.executable, "-c"]}
PAGES = [
    page
    for page in sorted(ROOT.glob("docs/*.md"))
    if any(language in RUNNERS for language, _, _ in BLOCK.findall(page.read_text("utf-8")))
]


@pytest.fixture(scope="session")
def files(tmp_path_factory, bids):  # noqa: F811
    folder = tmp_path_factory.mktemp("manual")
    for contrast, image in head_phantom((80, 80, 30)).images.items():
        write_image(folder / f"{contrast}.nii.gz", image.data, image.affine)
    mpflow.simulate(folder / "t2.nii.gz", folder / "scan.nii.gz", recipe="thick5")
    mpflow.simulate(folder / "t2.nii.gz", folder / "scan.h5", recipe="kspace4")
    shutil.copytree(bids, folder / "bids")
    shutil.copytree(ROOT / "plugins/template", folder / "plugins/template")
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_samples_run(page, files, tmp_path):
    work, site = shutil.copytree(files, tmp_path / "work"), str(tmp_path / "site")
    # What a page installs goes into a folder of its own.
    env = os.environ | {"PIP_TARGET": site, "PIP_NO_DEPS": "1", "PYTHONPATH": site}
    env["PIP_NO_BUILD_ISOLATION"] = "0"  # pip reads this one inverted: 0 uses our own hatchling
    for language, title, text in BLOCK.findall(page.read_text("utf-8")):
        if title:
            (work / title).parent.mkdir(parents=True, exist_ok=True)
            (work / title).write_text(text, "utf-8")
        elif language in RUNNERS:
            done = subprocess.run(
                [*RUNNERS[language], text], cwd=work, env=env, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{text}\n{done.stdout}\n{done.stderr}"
