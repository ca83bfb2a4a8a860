"""Cohorts on real Dask processes, all on loopback."""

import gc
import gzip
import json
import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from operator import call
from pathlib import Path

import dask
import distributed
import psutil
import pytest

import mpflow
from mpflow.pipeline.cohort import workers
from mpflow.scans.write import write_image

DASK = Path(sys.executable).with_name("dask")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# Workers load this. It counts reconstructions, and holds one worker in the middle of a save.
WITNESS = """
import os, time
from pathlib import Path
from mpflow.pipeline.visit import result
from mpflow.scans.write import write_image as write

here = Path.cwd()

def write_image(path, *args):
    with (here / "saves").open("a") as log:
        print(path.name[:6], file=log)
    write(path, *args)
    if path.name.startswith("sub-03") and not (here / "held").exists():
        (here / "pid").write_text(str(os.getpid()))
        (here / "pid").rename(here / "held")
        time.sleep(600)

result.write_image = write_image
"""


def wait_for(path):
    deadline = time.monotonic() + 120
    while not (path.exists() and path.stat().st_size):
        assert time.monotonic() < deadline, f"{path.name} never appeared"
        time.sleep(0.1)
    return path.read_text()


def test_a_worker_ended_while_saving_loses_and_doubles_nothing(tmp_path, block):
    subjects, out = [f"sub-0{n}" for n in range(1, 7)], tmp_path / "out"
    for subject in subjects:
        (anat := tmp_path / "raw" / subject / "anat").mkdir(parents=True)
        thick = block["t2"].data[..., ::5], block["t2"].affine * [1, 1, 5, 1]
        write_image(anat / f"{subject}_T2w.nii.gz", *thick)
    (tmp_path / "witness.py").write_text(WITNESS)

    with ExitStack() as stack:

        def start(*arguments):
            process = stack.enter_context(
                subprocess.Popen([DASK, *arguments, *LOOPBACK], cwd=tmp_path)
            )
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0", "--scheduler-file", tmp_path / "scheduler.json")
        address = json.loads(wait_for(tmp_path / "scheduler.json"))["address"]
        options = ["--no-nanny", "--nthreads=1", "--memory-limit=0", "--local-directory", tmp_path]
        both = [
            start("worker", address, *options, "--preload", tmp_path / "witness.py") for _ in "ab"
        ]
        with workers.connect(address) as client:
            client.wait_for_workers(2, timeout=300)

        def end_the_held_worker(what, done, total):
            if done == 2:
                held = int(wait_for(tmp_path / "held"))
                next(worker for worker in both if worker.pid == held).kill()

        outcomes = mpflow.cohort(
            tmp_path / "raw",
            out,
            aux_contrast="none",
            recipe="tv",
            scheduler=address,
            progress=end_the_held_worker,
        )
        assert sorted(worker.poll() is None for worker in both) == [False, True]

    assert sorted(o.scan[:6] for o in outcomes if o.result) == subjects
    assert sorted((tmp_path / "saves").read_text().split()) == sorted([*subjects, "sub-03"])
    assert len((out / "summary.tsv").read_text().splitlines()) == 1 + len(subjects)
    assert len(list(out.glob("sub-*/anat/*"))) == 6 * len(subjects), "a draft was left behind"
    assert len({gzip.decompress((out / o.result).read_bytes()) for o in outcomes}) == 1


def test_local_workers_stay_on_loopback_and_outlive_a_task_that_ends_them():
    names = ["OMP_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"]
    before = dict(os.environ)
    jobs = [partial(os._exit, 1), *(partial(os.getenv, name) for name in names)]
    with workers.local_cluster(1, 3) as cluster, workers.connect(cluster) as client:
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [s for process in processes for s in process.net_connections()]
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
        answers = dict(workers.run_each(client, call, jobs))
    assert isinstance(answers[jobs[0]], distributed.KilledWorker)
    assert [answers[job] for job in jobs[1:]] == ["3", "3"]
    assert dict(os.environ) == before


def test_a_scheduler_that_is_not_there_is_named():
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.1s"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(mpflow.MpflowError, match=f"{address}: no Dask scheduler answers"):
            workers.connect(address).__enter__()


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ((100, None, None), (4, 4)),  # memory is short
        ((2, None, None), (2, 8)),
        ((100, None, 3), (3, 1)),
        ((100, 5, None), (5, 3)),
        ((100, 4, 2), (4, 1)),
    ],
)
def test_threads_are_divided_among_workers(monkeypatch, asked, given):
    monkeypatch.setattr("dask.system.CPU_COUNT", 16)
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 16 << 30)
    assert workers.share_cores(*asked) == given


@pytest.mark.filterwarnings("ignore::FutureWarning:dask_jobqueue")
@pytest.mark.filterwarnings("ignore::ResourceWarning")  # dask-jobqueue leaves its keys open
def test_the_manuals_slurm_script_makes_a_sound_job(tmp_path, monkeypatch):
    jobqueue = pytest.importorskip("dask_jobqueue")
    manual = (Path(__file__).parents[3] / "docs/cohorts.md").read_text(encoding="utf-8")
    script = re.search(r'title="slurm.py"\n(.*?)```', manual, re.DOTALL)[1]
    (tmp_path / "slurm.py").write_text(script)
    jobs = []

    class Unsubmitted(jobqueue.SLURMCluster):
        def __init__(self, scheduler_options, **job):
            super().__init__(scheduler_options=scheduler_options | {"host": "127.0.0.1"}, **job)

        def scale(self, jobs):
            self.asked = jobs

    def cohort(dataset, output, scheduler):
        with workers.connect(scheduler) as client:
            jobs.append((client.scheduler.address, scheduler.asked, scheduler.job_script()))
        return []

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jobqueue, "SLURMCluster", Unsubmitted)
    monkeypatch.setattr(mpflow, "cohort", cohort)
    with pytest.raises(SystemExit, match="False"):
        runpy.run_path("slurm.py", run_name="__main__")
    [(address, asked, job)] = jobs
    assert asked == 4 and address.startswith("tls://")
    for part in ("#SBATCH --cpus-per-task=8", "#SBATCH -t 02:00:00", "#SBATCH --mem=32G"):
        assert part in job.splitlines()
    for part in (sys.executable, address, "--nthreads 1", "--nworkers 8", "--tls-key"):
        assert part in job.splitlines()[-1]
    subprocess.run([shutil.which("bash"), "-n"], input=job, text=True, check=True)
    gc.collect()  # or a later test would get the warning
