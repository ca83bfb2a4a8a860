"""Two gloo processes on loopback, started by torchrun, against one process."""

import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import mpflow
from mpflow.weights import load_tensors

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
SCRIPT = Path(__file__).with_name("two_processes.py")
TINY = [
    "trainer.widths=[16,16,16]",
    "trainer.flow={crops=2, size=[32,32], schedule={steps=2, batches=1}}",
    "trainer.unrolled={pixels=1024, schedule={steps=4, batches=1}}",
    'trainer.unrolled.tasks=[{operator={name="blur"}, sizes=[[32,32]], steps=2}]',
]


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    alone = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch, *arguments],
        env=os.environ | alone,
        capture_output=True,
        text=True,
        timeout=900,
    )


@pytest.fixture(scope="module")
def interrupted(bids, tmp_path_factory):
    output = tmp_path_factory.mktemp("torchrun")
    ended = torchrun(SCRIPT, bids, output, *TINY)
    assert "exitcode: 9" in ended.stderr, ended.stderr
    return output


def test_both_processes_hold_the_gradient_of_one_that_draws_all_batches(interrupted, tmp_path):
    with torch.random.fork_rng([]):
        wanted = runpy.run_path(str(SCRIPT))["gradients"](tmp_path, batches=4, seed=0)
    assert {name[0] for name in wanted} == {"0", "1", "2", "l"}
    for rank in (0, 1):
        found = load_file(interrupted / f"gradients-{rank}")
        torch.testing.assert_close(found, wanted, rtol=1e-5, atol=1e-8)


def test_the_command_resumes_and_ends_as_one_uninterrupted_process(interrupted, bids, tmp_path):
    checkpoint = "unrolled.checkpoint.safetensors"
    assert load_tensors(interrupted / "run" / checkpoint, "checkpoint")[1]["step"] == 2
    command = [Path(sys.executable).with_name("mpflow"), "train", "prior", bids]
    changes = [f"--set={setting}" for setting in TINY]
    resumed = torchrun("--no-python", *command, "--output", interrupted / "run", *changes)
    assert resumed.returncode == 0, resumed.stderr
    assert resumed.stdout.count("unrolled loss") == 1

    both = [f"trainer.{stage}.schedule.batches=2" for stage in ("flow", "unrolled")]
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as under torchrun: the order of sums decides the last bits
    try:
        mpflow.train("prior", bids, tmp_path, settings=[*TINY, *both], device="cpu")
    finally:
        torch.set_num_threads(threads)
    found, wanted = (load_file(folder / checkpoint) for folder in (interrupted / "run", tmp_path))
    torch.testing.assert_close(found, wanted)
