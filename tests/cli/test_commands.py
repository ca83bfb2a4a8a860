"""The command line."""

import io
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import nibabel as nib
import pytest

from mpflow.recipe import from_table, load_recipe
from mpflow.scans.write import write_image


@pytest.fixture
def scan(run, block, tmp_path):
    for contrast, suffix in {"t1": "T1w", "t2": "T2w"}.items():
        write_image(tmp_path / f"sub-1_{suffix}.nii", block[contrast].data, block[contrast].affine)
    assert run("simulate sub-1_T2w.nii -o thick_T2w.nii.gz --set operator.factors=[1,1,4]")[0] == 0


def test_help_does_not_import_torch():
    code = "import sys, atexit; atexit.register(lambda: print('torch' in sys.modules))\n"
    code += "from mpflow.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True)
    assert "reconstruct" in done.stdout
    assert done.stdout.split()[-1] == "False"


def test_reconstruct_says_what_it_inferred(run, scan, block):
    status, said = run("reconstruct thick_T2w.nii.gz --aux sub-1_T1w.nii -o new/out.nii.gz")
    assert status == 0
    assert "voxels of 1 × 1 × 4 mm, refined to 1 × 1 × 1 mm" in said
    assert re.search(r"^Scan: .*contrast is t2", said, re.MULTILINE)
    assert re.search(r"^Guide sub-1_T1w\.nii: .*contrast is t1", said, re.MULTILINE)
    assert json.loads(Path("new/out.mpflow.json").read_text())["plan"]["aux_contrast"] == "t1"
    assert nib.load("new/out.nii.gz").shape == block["t2"].data.shape


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("absent.nii -o out.nii", "absent.nii"),
        ("sub-1_T2w.nii -o out.nii", "nothing to refine"),
        ("thick_T2w.nii.gz -o out.png", "ends in .nii"),
        ("thick_T2w.nii.gz -o sub-1_T1w.nii/out.nii", "not a writable folder"),
        ("thick_T2w.nii.gz -o out.nii --recipe defualt", "did you mean 'default'"),
        ("thick_T2w.nii.gz -o out.nii --set sampler.step=2", "did you mean 'steps'"),
        ("thick_T2w.nii.gz -o out.nii --set sampler=proximl", "did you mean 'proximal'"),
        ("thick_T2w.nii.gz -o out.nii --set prior=none", "needs a prior"),
        ("thick_T2w.nii.gz -o out.nii --device abacus", "device 'abacus'"),
        ("thick_T2w.nii.gz -o out.nii --device mps", "device 'mps'"),
        ("thick_T2w.nii.gz -o out.nii --device meta", "device 'meta'"),
        (f"thick_T2w.nii.gz -o new/{'x' * 300}.nii", "too long"),
        (f"{'x' * 300}.nii -o out.nii", "too long"),
    ],
)
def test_bad_input_gets_one_message_and_no_output(run, scan, tmp_path, flags, cause):
    before = set(tmp_path.iterdir())
    message, _ = run(f"reconstruct {flags}")
    assert cause in message
    assert "\n" not in message
    assert set(tmp_path.iterdir()) == before


def test_listings(run):
    assert ["prior", "flow", "mpflow-mri"] in [
        line.split()[:3] for line in run("plugins")[1].splitlines()
    ]
    assert "cannot be used" not in run("recipes")[1]
    assert from_table(tomllib.loads(run("recipes paper")[1])) == load_recipe("paper")


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_listings_need_no_utf8(run, monkeypatch, encoding):
    for line in ("plugins", "recipes", "recipes default --set description=σ×2"):
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), encoding))
        assert run(line)[0] == 0
        sys.stdout.flush()
    assert tomllib.loads(written.getvalue().decode("utf-8"))["description"] == "σ×2"


def test_demo(run, tmp_path):
    status, said = run("demo -o shown")
    psnr = {name: float(value) for name, value in (line.split() for line in said.splitlines()[1:4])}
    assert status == 0
    assert psnr["interpolation"] + 1 < psnr["unguided"] < psnr["guided"] - 1
    assert (tmp_path / "shown/demo.png").read_bytes().startswith(b"\x89PNG")
    assert nib.load("shown/guided.nii.gz").shape == nib.load("shown/truth.nii.gz").shape
