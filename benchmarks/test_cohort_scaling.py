"""Two single-threaded workers against one, on eight equal visits."""

import shutil
import time

import pytest

import mpflow
from mpflow.data.phantom import head_phantom
from mpflow.pipeline.cohort.workers import local_cluster
from mpflow.scans.write import write_image

VISITS = 8


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root, head = tmp_path_factory.mktemp("study"), head_phantom((168, 200, 50))
    write_image(root / "T1w.nii.gz", head["t1"].data, head["t1"].affine)
    mpflow.simulate(head["t2"], root / "T2w.nii.gz")
    for number in range(VISITS):
        (anat := root / f"sub-{number}" / "anat").mkdir(parents=True)
        for name in ("T1w.nii.gz", "T2w.nii.gz"):
            shutil.copy(root / name, anat / f"sub-{number}_{name}")
    return root


def test_two_workers_against_one(study, tmp_path, figure):
    if pytest.importorskip("dask.system").CPU_COUNT < 2:
        pytest.skip("needs two cores")

    def seconds(cluster, name, **options):
        start = time.perf_counter()
        outcomes = mpflow.cohort(study, tmp_path / name, scheduler=cluster, device="cpu", **options)
        assert all(outcome.result and not outcome.reused for outcome in outcomes)
        return time.perf_counter() - start

    with local_cluster(workers=2, threads=1) as cluster:
        # Start-up: each worker imports mpflow and loads the weights for its first visit.
        seconds(cluster, "warm", participants=["0", "1"])
        two = seconds(cluster, "two")
        cluster.scale(1)
        while len(cluster.scheduler.workers) > 1:
            time.sleep(0.1)
        one = seconds(cluster, "one")
    figure("cohort: seconds for each visit, on one worker", one / VISITS)
    figure("cohort: speed of two workers over one", one / two, "at least 1.6")
    assert one / two >= 1.6
