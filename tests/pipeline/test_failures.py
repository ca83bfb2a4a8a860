"""A machine that fails a job gives a message, and a bug keeps its traceback."""

import numpy as np
import pytest
import torch

import mpflow
from mpflow import MpflowError
from mpflow.numerics.device import choose_device
from mpflow.weights import find_weights


def fail(error):
    raise error


@pytest.mark.parametrize(
    ("fault", "raised", "words"),
    [
        (lambda: torch.empty(2**58), MpflowError, "scan.nii: there is not enough memory"),
        (lambda: np.empty(2**58), MpflowError, "scan.nii: there is not enough memory"),
        (lambda: fail(torch.OutOfMemoryError("CUDA out of memory.")), MpflowError, "--device cpu"),
        (lambda: fail(RuntimeError("CUDA error: no kernel image")), MpflowError, "--device cpu"),
        (lambda: torch.ones(2) + torch.ones(3), RuntimeError, "must match"),
    ],
)
def test_running_out_of_memory_is_explained(monkeypatch, fault, raised, words):
    monkeypatch.setattr("mpflow.pipeline.reconstruct.job.read_inputs", lambda *_: fault())
    with pytest.raises(raised, match=words):
        mpflow.reconstruct("scan.nii", device="cpu")


@pytest.mark.parametrize(
    ("capability", "runs"), [((6, 1), False), ((8, 9), True), ((9, 0), False), ((13, 0), True)]
)
def test_a_gpu_that_torch_has_no_code_for_is_passed_over(monkeypatch, caplog, capability, runs):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_80", "sm_120", "compute_120"])
    monkeypatch.setattr(torch, "empty", lambda _, device: type("Probe", (), {"device": device}))
    assert choose_device().type == ("cuda" if runs else "cpu")
    if not runs:
        assert "the CPU is used instead" in caplog.text
        with pytest.raises(MpflowError, match=r"device 'cuda'.*capability"):
            choose_device("cuda")


def test_a_proxys_refusal_is_named(monkeypatch, tmp_path):
    class ProxyError(Exception):
        """Like httpx's, it is not an OSError."""

    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: fail(ProxyError("403")))
    with pytest.raises(MpflowError, match=r"someone/weights.*403"):
        find_weights("someone/weights", "flow.safetensors", tmp_path)
