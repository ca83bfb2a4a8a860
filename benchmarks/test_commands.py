"""Whole processes and their Python twins, on a phantom."""

import time
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest
import torch

import mpflow
from benchmarks.processes import run
from mpflow.data.phantom import head_phantom
from mpflow.numerics.device import network_dtype
from mpflow.scans.write import write_image

NATIVE_BF16 = network_dtype(torch.device("cpu")) == torch.bfloat16
CONTRASTS = {"contrast": "t2", "aux_contrast": "t1"}


@pytest.fixture(scope="module")
def head():
    return head_phantom((240, 240, 155))


def _write(folder, head, change=lambda data: data):
    images = {c: attrs.evolve(head[c], data=change(head[c].data)) for c in ("t1", "t2")}
    for contrast, image in images.items():
        write_image(folder / f"{contrast}.nii.gz", image.data, image.affine)
    mpflow.simulate(images["t2"], folder / "scan.nii.gz")
    return folder


@pytest.fixture(scope="module")
def usual(tmp_path_factory, head):
    return _write(tmp_path_factory.mktemp("usual"), head)


@pytest.fixture(scope="module")
def small(tmp_path_factory, head):
    return _write(tmp_path_factory.mktemp("small"), head, lambda data: data[..., 70:85].copy())


def _reconstruct(folder, *flags, name="out", **environment):
    files = folder / "scan.nii.gz", "--aux", folder / "t1.nii.gz", "-o", folder / f"{name}.nii.gz"
    flags = "--contrast", "t2", "--aux-contrast", "t1", "--device", "cpu", *flags
    return run("mpflow", "reconstruct", *files, *flags, **environment)


@pytest.mark.parametrize("isa", ["ALL", "AVX2"])
def test_a_thick_slice_volume(usual, isa, benchmark, figure):
    cost = benchmark.pedantic(lambda: _reconstruct(usual, ONEDNN_MAX_CPU_ISA=isa), rounds=1)
    limit = 12 if NATIVE_BF16 and isa == "ALL" else 30
    figure(
        f"240×240×155 from 5 mm slices, instructions {isa}: seconds",
        cost.seconds,
        f"at most {limit}",
    )
    figure(f"240×240×155 from 5 mm slices, instructions {isa}: GB", cost.gigabytes, "at most 2")
    assert cost.seconds <= limit
    assert cost.gigabytes <= 2


def test_two_runs_side_by_side(usual, figure):
    alone = _reconstruct(usual).seconds
    with ThreadPoolExecutor() as pool:
        both = pool.map(
            lambda name: _reconstruct(
                usual, "--threads", torch.get_num_threads() // 2 or 1, name=name
            ),
            "ab",
        )
    slowing = max(cost.seconds for cost in both) / alone
    figure("two runs with half the threads each, over one alone", slowing, "at most about 2")
    assert slowing <= 2.2


def test_ten_times_the_volume(usual, head, tmp_path, figure):
    large = _write(tmp_path, head, lambda data: np.tile(data, (5, 1, 2)))
    one, ten = _reconstruct(usual), _reconstruct(large)
    volumes = (ten.gigabytes - one.gigabytes) * 1e9 / (9 * head["t2"].data.nbytes)
    figure("ten times the voxels: time over the usual", ten.seconds / one.seconds, "at most 10")
    figure("ten times the voxels: more memory, in copies of the output", volumes)
    assert ten.seconds <= 10 * one.seconds


def test_help_and_demo(tmp_path, figure):
    figure("mpflow --help: seconds", run("mpflow", "--help").seconds)
    figure(
        "mpflow demo: seconds",
        seconds := run("mpflow", "demo", "-o", tmp_path).seconds,
        "at most 30",
    )
    assert seconds <= 30


JOBS = {
    "simulate": (lambda: mpflow.simulate("t2.nii.gz", "s.nii.gz"), "t2.nii.gz -o s.nii.gz"),
    "reconstruct": (
        lambda: mpflow.reconstruct("scan.nii.gz", "t1.nii.gz", "r.nii.gz", **CONTRASTS),
        "scan.nii.gz --aux t1.nii.gz --contrast t2 --aux-contrast t1 -o r.nii.gz",
    ),
    "evaluate": (lambda: mpflow.evaluate("t2.nii.gz", ["r.nii.gz"]), "t2.nii.gz r.nii.gz"),
    "report": (
        lambda: mpflow.report("r.nii.gz", "scan.nii.gz", "t1.nii.gz"),
        "r.nii.gz scan.nii.gz --aux t1.nii.gz",
    ),
}


@pytest.mark.parametrize("size", ["small", "usual"])
@pytest.mark.parametrize("job", JOBS)
def test_a_command_adds_only_its_start_up(job, size, request, monkeypatch, benchmark, figure):
    monkeypatch.chdir(folder := request.getfixturevalue(size))
    if not (folder / "r.nii.gz").exists():
        JOBS["reconstruct"][0]()
    call, flags = JOBS[job]
    start = time.perf_counter()
    benchmark.pedantic(call, rounds=1)
    twin, command = time.perf_counter() - start, run("mpflow", job, *flags.split()).seconds
    figure(f"{job}, {size} volume: seconds as a command", command, f"{twin:.2f} from Python")
    assert command < 1.3 * twin + 2 * run("python", "-c", "import torch").seconds
