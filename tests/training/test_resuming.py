"""Resuming, fine-tuning, and weights from a repository. test_torchrun.py has many processes."""

import shutil

import huggingface_hub
import numpy as np
import pytest
from nibabel.affines import from_matvec

import mpflow
from mpflow import MpflowError
from mpflow.data.heads import load_scans
from mpflow.data.phantom import head_phantom
from mpflow.scans.write import write_image
from mpflow.training import loop
from mpflow_flow import trainer
from mpflow_flow.network import WEIGHTS

TINY = [
    "trainer.widths=[16,16,16]",
    "trainer.flow={crops=2, size=[32,32], schedule={steps=3}}",
    "trainer.unrolled={pixels=1024, schedule={steps=4}}",
    'trainer.unrolled.tasks=[{operator={name="blur"}, sizes=[[32,32]], steps=2}]',
]


def weights(folder):
    return [(folder / f"{stage}.safetensors").read_bytes() for stage in ("flow", "unrolled")]


@pytest.fixture(scope="module")
def trained(bids, tmp_path_factory):
    output = tmp_path_factory.mktemp("trained")
    return output, mpflow.train("prior", bids, output, settings=TINY)


def test_an_interrupted_run_ends_as_an_uninterrupted_one(bids, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    steps = []

    def progress(what, done, total):
        if "loss" in what:
            steps.append((what.split()[0], done))
            if steps[-1] == ("unrolled", 3) and steps.count(steps[-1]) == 1:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mpflow.train("prior", bids, tmp_path, settings=TINY, progress=progress)
    assert mpflow.train("prior", bids, tmp_path, settings=TINY, progress=progress) == trained[1]
    assert steps[6:] == [("unrolled", 3), ("unrolled", 4)]
    assert weights(tmp_path) == weights(trained[0])


@pytest.mark.parametrize(
    "change", ["trainer.flow.schedule.rate=1e-4", "trainer.unrolled.schedule.steps=2", "seed=1"]
)
def test_a_checkpoint_of_other_settings_is_refused(bids, trained, change):
    before = weights(trained[0])
    with pytest.raises(MpflowError, match=f"differs in {change.partition('=')[0]}"):
        mpflow.train("prior", bids, trained[0], settings=[*TINY, change])
    assert weights(trained[0]) == before


def test_deleting_the_record_lets_a_changed_run_go_on(bids, trained, tmp_path):
    folder, steps = shutil.copytree(trained[0], tmp_path / "run"), []
    longer = [*TINY, "trainer.unrolled.schedule.steps=5"]
    with pytest.raises(MpflowError, match=r"delete training\.json"):
        mpflow.train("prior", bids, folder, settings=longer)
    (folder / "training.json").unlink()
    mpflow.train("prior", bids, folder, settings=longer, progress=lambda *told: steps.append(told))
    assert [done for what, done, _ in steps if "loss" in what] == [5]


def test_a_moved_dataset_resumes_and_another_does_not(bids, trained, tmp_path):
    moved = shutil.copytree(bids, tmp_path / "moved")
    assert mpflow.train("prior", moved, trained[0], settings=TINY) == trained[1]
    shutil.rmtree(moved / "sub-03")
    with pytest.raises(MpflowError, match=r"differs in scans.*sub-03"):
        mpflow.train("prior", moved, trained[0], settings=TINY)


def test_a_slip_that_trained_nothing_does_not_claim_the_folder(bids, tmp_path):
    with pytest.raises(MpflowError, match="absent"):
        mpflow.train("prior", bids, tmp_path, settings=[*TINY, "trainer.start=./absent/a/b"])
    assert mpflow.train("prior", bids, tmp_path, settings=TINY)["t2 scans"] == 3


def test_fine_tuning_does_not_write_over_its_start(bids, trained, tmp_path):
    for stage in ("flow", "unrolled"):
        shutil.copy(trained[0] / f"{stage}.safetensors", tmp_path)
    settings = [*TINY, f"trainer.start={tmp_path}"]
    with pytest.raises(MpflowError, match="one of the inputs"):
        mpflow.train("prior", bids, tmp_path, recipe="fine-tune", settings=settings)


@pytest.mark.parametrize("same_grid", [False, True])
def test_fine_tuning_learns_a_new_contrast_from_unregistered_pairs(
    tmp_path, monkeypatch, same_grid
):
    """The head moves 4 mm between a T1w and a proton density scan."""
    head, anat = head_phantom((84, 80, 48), voxel=1.25), tmp_path / "own/sub-a/anat"
    anat.mkdir(parents=True)
    t1, pd = head["t1"].data, (head["t2"].data * head["flair"].data) ** 0.5
    affine = from_matvec(np.eye(3) * 1.25)
    write_image(anat / "sub-a_PDw.nii", pd[:80], affine)
    write_image(anat / "sub-a_T1w.nii", t1[3:83] if same_grid else t1[3:], affine)
    loaded = []

    def keep(*args):
        loaded.extend(load_scans(*args))
        return loaded

    monkeypatch.setattr(trainer, "load_scans", keep)
    out = tmp_path / "tuned"
    figures = mpflow.train("prior", tmp_path / "own", out, recipe="fine-tune", settings=TINY)

    assert figures["pd scans"] == 1
    [aux] = (scan.others["t1"] for scan in loaded if scan.contrast == "pd")
    inner = (slice(8, -8),) * 3
    assert np.corrcoef(aux[inner].float().ravel(), t1[:80][inner].ravel())[0, 1] > 0.98
    for stage in ("flow", "unrolled"):
        start, tuned = (WEIGHTS[stage].load(WEIGHTS[stage].find(s)) for s in ("shipped", str(out)))
        assert tuned.architecture.contrasts == (*start.architecture.contrasts, "pd")
        assert 0 < (tuned.head.weight - start.head.weight).abs().max() < 0.005
        moved = (tuned.target_label.weight[-1] - start.target_label.weight[0]).abs().max()
        assert 0 < moved < 0.005, 'the new contrast starts as "any", and is then trained'

    scan = mpflow.simulate(head_phantom((40, 40, 20))["t2"]).scan
    told, untold = (
        mpflow.reconstruct(scan, contrast=name, settings=[f"prior.weights={out}"]).data
        for name in ("PDw", "any")
    )
    assert not np.array_equal(told, untold)


def test_weights_load_from_a_repository_in_the_local_cache(trained, tmp_path, monkeypatch, block):
    repository, commit = tmp_path / "models--a-lab--their-prior", "a" * 40
    shutil.copytree(trained[0], repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)

    def result(source):
        return mpflow.reconstruct(scan, settings={"prior": {"weights": source}}).data

    scan = mpflow.simulate(block["t2"]).scan
    np.testing.assert_array_equal(result("a-lab/their-prior"), result(str(trained[0])))
    assert not np.array_equal(result("a-lab/their-prior"), result("shipped"))
    with pytest.raises(MpflowError, match="'a-lab/another': neither a folder nor"):
        result("a-lab/another")
