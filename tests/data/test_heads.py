"""Which scans are read for training, how they are registered, and synthetic heads."""

import json

import numpy as np
import pytest
import torch
from nibabel.affines import from_matvec

from mpflow import MpflowError
from mpflow.data import register
from mpflow.data.heads import load_scans
from mpflow.data.phantom import head_phantom
from mpflow.protocols import TrainingJob
from mpflow.recipe import load_recipe
from mpflow.scans.types import Image
from mpflow.scans.write import write_image
from mpflow.training.record import claim_folder


def write_visit(root, **volumes):
    (anat := root / "sub-a/anat").mkdir(parents=True)
    for name, volume in volumes.items():
        write_image(anat / f"sub-a_{name}.nii", volume, np.eye(4))


def test_a_t1_after_contrast_agent_is_a_contrast_of_its_own(tmp_path):
    plain = np.ones((12, 12, 12), "f4")
    write_visit(tmp_path, **{"T1w": plain, "ce-gad_T1w": plain.cumsum(0)})
    table = "participant_id\tT1w_isotropic\tce-gad_T1w_isotropic\nsub-a\tno\tyes\n"
    (tmp_path / "participants.tsv").write_text(table)
    [only] = load_scans([tmp_path], ["t1"])
    assert (only.volume == 1).all()
    assert not only.others
    t1, t1c = load_scans([tmp_path], ["t1", "t1c"])
    assert (t1.normals, t1c.normals, t1.other_normals) == ((2,), (0, 1, 2), {"t1c": (0, 1, 2)})
    assert torch.equal(t1.others["t1c"], t1c.volume)
    assert t1c.volume.min() < 0.1

    (tmp_path / "sub-a/anat/sub-a_T1w.nii").unlink()
    for asked in ["t1"], ["t1", "t1c"]:
        assert [scan.contrast for scan in load_scans([tmp_path], asked)] == asked[-1:]


def test_a_third_of_a_millimetre_is_corrected_in_the_guides_alone(tmp_path):
    fine = head_phantom((193, 192, 96), voxel=1 / 3)

    def binned(name, start):
        return fine[name].data[start : start + 192].reshape(64, 3, 64, 3, 32, 3).mean((1, 3, 5))

    write_visit(tmp_path, T1w=binned("t1", 0), T2w=binned("t2", 1))
    trusted, refined = (load_scans([tmp_path], ["t1", "t2"], registered=r) for r in (True, False))
    inner = (slice(4, -4),) * 3
    for before, after, truth in zip(trusted, refined, [("t2", 0), ("t1", 1)], strict=True):
        assert torch.equal(before.volume, after.volume)
        guides = (scan.others[truth[0]][inner].float().ravel() for scan in (before, after))
        old, new = (1 - np.corrcoef(g, binned(*truth)[inner].ravel())[0, 1] for g in guides)
        assert new < old / 2


def test_a_contrast_that_matches_only_the_second_is_placed_through_it(monkeypatch):
    images = {name: Image(np.ones((2, 2, 2)), np.eye(4), name) for name in "abc"}
    known = {"ba": np.diag([-1, -1, 1, 1]), "cb": from_matvec(np.eye(3), [1, 0, 0])}

    def motion(moving, fixed):
        if (pair := moving.source + fixed.source) not in known:
            raise MpflowError(f"no match: {pair}")
        return known[pair]

    monkeypatch.setattr(register, "_exact_motion", motion)
    assert (register.find_motions(images, False)["c"] @ [5, 0, 0, 1]).tolist() == [-4, 0, 0, 1]
    del known["cb"]
    with pytest.raises(MpflowError, match="no match: ca"):
        register.find_motions(images, False)


@pytest.fixture
def maps(tmp_path):
    """Nested cubes: a ventricle, white matter, cortex and scalp, in air."""
    depth = np.abs(np.indices((44, 44, 44)) - 21.5).max(0)
    labels = np.array([4, 2, 3, 511, 0], "f4")[np.digitize(depth, [4, 9, 14, 18])]
    (folder := tmp_path / "maps").mkdir()
    for name in "one", "two":
        write_image(folder / f"{name}.nii.gz", labels, from_matvec(np.eye(3)))
    return folder


def test_a_label_map_gives_three_contrasts_with_their_usual_order_of_tissues(maps):
    scans = load_scans([maps], ["t1", "t1c", "t2", "flair"], exclude=["two"])
    assert [(scan.subject, scan.normals) for scan in scans] == [("one", (0, 1, 2))] * 3
    orders = {"t1": [0, 2, 1], "t2": [1, 2, 0], "flair": [0, 1, 2]}  # fluid, white, grey
    for scan in scans:
        means = scan.volume[[22, 28, 33], 20:24, 20:24].float().mean((1, 2))
        assert means.argsort().tolist() == orders[scan.contrast]
        assert scan.volume[0, 0, 0] == 0
        assert len(scan.others) == 2
    one, two = load_scans([maps], ["t2"])
    assert torch.equal(one.volume, scans[1].volume)
    assert not torch.equal(one.volume, two.volume)


def test_a_scan_is_not_taken_for_a_label_map(tmp_path):
    scan = head_phantom((40, 40, 20))["t1"]
    write_image(tmp_path / "scan.nii", (200 * scan.data).round(), scan.affine)
    with pytest.raises(MpflowError, match=r"scan\.nii.*not a BIDS dataset.*not a label map"):
        load_scans([tmp_path], ["t1"])


def test_a_setting_that_a_stored_run_lacks_counts_only_away_from_its_default(maps, tmp_path):
    (output := tmp_path / "run").mkdir()
    job, record = (
        TrainingJob((maps,), output, torch.device("cpu"), 0, print),
        output / "training.json",
    )

    def claim(marks):
        claim_folder(job, load_recipe("train-prior", [f"trainer.variation.marks={marks}"]))

    claim(0.0)
    run = json.loads(record.read_text())
    assert list(run["scans"]) == ["1/one.nii.gz", "1/two.nii.gz"]
    del run["trainer"]["variation"]["marks"]
    record.write_text(json.dumps(run))
    (output / "checkpoint").touch()
    with pytest.raises(MpflowError, match=r"differs in trainer\.variation\.marks"):
        claim(0.5)
    claim(0.0)
