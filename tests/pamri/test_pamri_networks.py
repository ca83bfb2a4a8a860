import pytest
import torch

from mpflow.errors import MpflowError
from mpflow.weights import load_tensors, save_tensors
from mpflow_pamri.dense import MARGIN, REACH, DenseEncoders
from mpflow_pamri.encoders import Design
from mpflow_pamri.guidance import DensePamri, Pamri
from mpflow_pamri.patch import PatchEncoders
from mpflow_pamri.resnet import resnet18


def test_the_resnet_has_the_published_size():
    with torch.device("meta"):
        network = resnet18(64, 1000)
        assert network[:-3](torch.empty(2, 1, 224, 224)).shape == (2, 512, 7, 7)
    two_more_colours = 2 * 64 * 7 * 7
    assert sum(p.numel() for p in network.parameters()) + two_more_colours == 11_689_512


def test_no_dense_embedding_sees_beyond_its_reach(generator):
    encoders = DenseEncoders(Design(8, ("t2",), "t1"))
    stack = torch.rand(1, 5, 48, 48, generator=generator).requires_grad_()
    encoders.embed_aux(stack, "t2")[0, 20, 21].sum().backward()  # an even row, an odd column
    seen = stack.grad[0].any(0).nonzero() - torch.tensor([20, 21]) - MARGIN
    assert seen.abs().max() == REACH


def test_the_shipped_files_are_small():
    [patch], [dense] = Pamri().files(), DensePamri().files()
    assert patch.stat().st_size < 4e6
    assert dense.stat().st_size < 0.6e6


def test_weights_of_another_kind_or_shape_are_refused(tmp_path):
    [path] = DensePamri().files()
    with pytest.raises(MpflowError, match="does not hold mpflow's 'pamri' weights"):
        PatchEncoders.weights().load(path)
    tensors, design = load_tensors(path, "dense-pamri")
    for change in {"width": 8}, {"width": 10**9}, {"contrasts": []}:
        save_tensors(tmp_path / "changed", "dense-pamri", tensors, design | change)
        with pytest.raises(MpflowError, match="changed: its tensors do not fit"):
            DenseEncoders.weights().load(tmp_path / "changed")
