import os
import shutil
import subprocess
import sys

import pytest
import torch

import mpflow
from mpflow.data.heads import load_scans
from mpflow.errors import MpflowError
from mpflow.protocols import TrainingJob
from mpflow_pamri import patch, retrieval
from mpflow_pamri.dense import DenseEncoders
from mpflow_pamri.guidance import DensePamri
from mpflow_pamri.subjects import split_sources


@pytest.fixture(autouse=True)
def brief_retrieval(monkeypatch):
    monkeypatch.setattr(retrieval, "_ROUNDS", 1)
    monkeypatch.setattr(patch, "_CANDIDATES", 32)


def train(bids, output, recipe, steps, **changes):
    settings = {"trainer": {"schedule": {"steps": steps, "rate": 5e-3}} | changes}
    return mpflow.train("pamri", bids, output, recipe=recipe, settings=settings, device="cpu")


def test_dense_training_learns_to_match_an_unseen_subject(bids, tmp_path):
    changes = {"width": 16, "crops": 2, "objective": {"reconstruction": 0.1}}
    figures = train(bids, tmp_path, "train-pamri-dense", 120, **changes)
    assert figures["chance"] == 1 / 64
    assert figures["t2 retrieval"] > 2 * figures["chance"]


def test_patch_training_moves_every_part_and_claims_only_what_it_saw(bids, tmp_path):
    for steps in 0, 3:
        changes = {"width": 2, "crops": 2, "contrasts": {"PDw": 1.0}}
        figures = train(bids, tmp_path / str(steps), None, steps, **changes)
    before, after = (
        patch.PatchEncoders.weights().load(tmp_path / s / "pamri.safetensors") for s in "03"
    )
    assert after.design.contrasts == ("t2", "flair")
    assert set(figures) == {"loss", "t2 retrieval", "flair retrieval", "chance"}
    for (name, old), new in zip(before.named_children(), after.children(), strict=True):
        assert not torch.equal(next(old.parameters()), next(new.parameters())), name


def test_fine_tuning_starts_from_the_weights_and_can_change_the_pair(bids, tmp_path):
    changes = {"start": "shipped", "contrasts": {"t1": 1.0}, "aux_contrast": "FLAIR"}
    train(bids, tmp_path, "train-pamri-dense", 0, **changes)
    [shipped], [tuned] = DensePamri().files(), DensePamri(str(tmp_path)).files()
    shipped, tuned = (DenseEncoders.weights().load(path) for path in (shipped, tuned))
    assert (tuned.design.contrasts, tuned.design.aux_contrast) == (("t2", "t1"), "flair")
    torch.testing.assert_close(tuned.aux.state_dict(), shipped.aux.state_dict())
    torch.testing.assert_close(tuned.contrasts[1].state_dict(), shipped.contrasts[0].state_dict())


def test_held_out_subjects_are_never_trained_on(bids, tmp_path):
    scans = load_scans([bids], ["t1", "t2", "flair"])
    halves = split_sources(scans, ["t2", "flair"], "t1", 0.1, TrainingJob((bids,), tmp_path))
    seen, unseen = ({scan.subject for s in half.values() for scan in s.scans} for half in halves)
    assert len(unseen) == 1
    assert seen == {"sub-01", "sub-02", "sub-03"} - unseen


def test_data_without_pairs_is_refused(bids, tmp_path):
    copy = shutil.copytree(bids, tmp_path / "bids")
    for path in copy.glob("sub-0[12]/anat/*T1w*"):
        path.unlink()
    with pytest.raises(MpflowError, match=r"needs two subjects.*found 1"):
        train(copy, tmp_path / "out", None, 1)


def test_patch_training_survives_a_processor_with_avx2_alone():
    test = f"{__file__}::test_patch_training_moves_every_part_and_claims_only_what_it_saw"
    call = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    done = subprocess.run(call, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert done.returncode == 0
