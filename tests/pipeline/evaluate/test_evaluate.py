"""`mpflow evaluate`, from files to tables."""

import csv
import json
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import mpflow
from mpflow import MpflowError
from mpflow.cli import app
from mpflow.data.phantom import head_phantom
from mpflow.scans.write import write_image

AFFINE = np.array([[1.0, 0, 0, -20], [0, 1, 0, 7], [0, 0, 2, 3], [0, 0, 0, 1]])


def save(name, data, affine=AFFINE):
    write_image(Path(name), np.asarray(data), affine)
    return name


@pytest.fixture
def truth(tmp_path, monkeypatch):
    """A block of 200 with a dark hole and a step, in an empty background; truth.nii, off.nii."""
    monkeypatch.chdir(tmp_path)
    data = np.zeros((24, 32, 3), np.float32)
    data[4:20, 6:26] = 200
    data[8:10, 8:12], data[12:20, 20:26] = 0, 90
    save("truth.nii", data)
    save("off.nii", data + 2)  # a hundredth of bright tissue: 40 dB
    return data


def figures(*args, **flags):
    return mpflow.evaluate("truth.nii", *args, **flags).scores[0]


def test_the_command_needs_no_extra_and_writes_both_tables(truth, capsys, monkeypatch):
    for package in ("timm", "lpips"):
        monkeypatch.setitem(sys.modules, package, None)
    line = "evaluate truth.nii off.nii truth.nii -o t.csv -o t.json"
    app(line, result_action="return_value")
    headings, off, same = csv.reader(Path("t.csv").read_text().splitlines())
    assert headings == ["result", "psnr", "ssim"]
    assert (off[0], float(off[1]), same[1:]) == ("off.nii", pytest.approx(40), ["inf", "1.0"])
    record = json.loads(Path("t.json").read_text(), parse_constant=pytest.fail)
    assert (record["format"], record["peak"], record["voxels"]) == (1, 200, 16 * 20 * 3)
    assert [row["psnr"] for row in record["results"]] == [pytest.approx(40), None]
    assert ["off.nii", "40"] in [row.split()[:2] for row in capsys.readouterr().out.splitlines()]


def test_a_hot_pixel_in_the_result_leaves_the_range_alone(truth):
    hot = truth + 2
    hot[0, 0, 0] = 1e6  # outside the head, and beyond SSIM's window from it
    assert figures(save("hot.nii", hot)) == pytest.approx(figures("off.nii"), abs=1e-3)


def test_the_region_is_the_head_unless_told(truth):
    result = save("result.nii", np.where(truth == 200, 202, truth))
    for flags, voxels in [({}, 320), ({"whole": True}, 768), ({"mask": truth == 200}, 264)]:
        wanted = 40 + 10 * np.log10(voxels / 264)
        assert figures(result, **flags)["psnr"] == pytest.approx(wanted)
    assert figures("off.nii", peak=2000)["psnr"] == pytest.approx(60)


def test_another_axis_order_or_no_position_is_the_same_grid(truth):
    turned = nib.load("off.nii").as_reoriented([[2, -1], [0, 1], [1, -1]])
    nib.save(turned, "turned.nii")
    unplaced = save("unplaced.nii", truth + 2, np.diag([1.0, 1, 2, 1]))
    scores = mpflow.evaluate("truth.nii", ["turned.nii", unplaced, truth + 2]).scores
    assert scores == [figures("off.nii")] * 3
    assert mpflow.evaluate(truth, "off.nii").scores == scores[:1]


def test_another_grid_is_refused_and_nothing_is_written(truth):
    shifted = AFFINE.copy()
    shifted[0, 3] += 0.5
    others = {"0.5 voxels away": (truth, shifted), "12 × 32 × 3 voxels": (truth[::2], AFFINE)}
    for cause, (data, affine) in others.items():
        with pytest.raises(MpflowError, match=f"other.nii: not on the truth's grid.*{cause}"):
            figures(["off.nii", save("other.nii", data, affine)], "out/t.csv", maps="out")
    assert not [*Path().glob("out/*")]


def test_dice_pairs_each_result_with_its_labels(truth):
    true, half = truth == 90, (truth == 90) & (np.arange(24) < 16)[:, None, None]
    flags = {"truth_labels": save("true.nii", true), "labels": [save("half.nii", half), "true.nii"]}
    scores = mpflow.evaluate("truth.nii", ["off.nii"] * 2, **flags).scores
    assert [row["dice"] for row in scores] == [pytest.approx(2 / 3), 1]


def test_measurement_loss_uses_the_mask_that_simulate_drew(truth):
    result = save("noisy.nii", truth + np.random.default_rng(0).normal(0, 9, truth.shape))
    one, other = (
        mpflow.simulate(name, recipe="kspace4", noise=0, seed=5).scan.data
        for name in (result, "truth.nii")
    )
    found = figures(result, recipe="kspace4", settings=["seed=5"])["measurement-loss"]
    assert found == pytest.approx(np.sum(np.abs(one - other) ** 2) / 200**2, rel=1e-4)


def test_shafe_is_named_with_its_backbone_and_mapped(truth):
    head = head_phantom((40, 48, 1))["t2"]
    results = [save(name, head.data * 0.8, head.affine) for name in ("a.nii", "a.nii.gz")]
    settings = ["shafe.backbone=timm/resnet18.a1_in1k"]
    evaluation = mpflow.evaluate(head, results, settings=settings, maps="maps")
    assert evaluation.headings[-1] == "shafe (timm/resnet18.a1_in1k)"
    assert len([*Path("maps").iterdir()]) == 4  # two results of one stem, two maps each
    picture = nib.load("maps/2-a_shafe.nii.gz")
    assert picture.shape == head.data.shape
    assert picture.get_fdata().max() > 0
    np.testing.assert_array_equal(picture.affine, head.affine)


def test_a_file_name_stays_text_in_the_csv(truth):
    figures(save('=1+1,"x".nii', truth + 2), "t.csv")
    assert [*csv.reader(Path("t.csv").read_text().splitlines())][1][0] == '\'=1+1,"x".nii'


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"metrics": "lpip"}, "did you mean 'lpips'"),
        ({"metrics": "none"}, "unknown metric"),
        ({"metrics": "dice"}, "dice: it needs label maps"),
        ({"metrics": "measurement-loss"}, "needs the operator"),
        ({"settings": ["shafe.backbon=x"]}, "did you mean 'backbone'"),
        ({"settings": ["shaef.radius=9"]}, "did you mean 'shafe'"),
        ({"recipe": "default"}, "has no operator"),
        ({"labels": "off.nii"}, "--truth-labels"),
        ({"mask": np.zeros((24, 32, 3))}, "mask is empty"),
        ({"mask": np.full((24, 32, 3), 0.4)}, "threshold it"),
        ({"peak": float("nan")}, "positive number"),
        ({"output": "off.nii"}, "ends in .csv or .json"),
    ],
)
def test_bad_input_names_its_cause(truth, flags, message):
    with pytest.raises(MpflowError, match=message):
        figures("off.nii", **flags)
