"""Dask: a cluster of this machine's cores, or someone else's."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, TypeVar
from unittest.mock import patch

from mpflow.errors import MpflowError, require

T = TypeVar("T")
R = TypeVar("R")
_WORKER_BYTES = 4 << 30  # a visit needs about 3 GB, and the system needs some too
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)


def share_cores(visits: int, workers: int | None, threads: int | None) -> tuple[int, int]:
    """How many local workers, and threads for each. Visits scale better than threads do."""
    system = require("distributed.system", "cohort")
    threads = threads or require("dask.system", "cohort").CPU_COUNT
    fitting = max(min(threads, system.MEMORY_LIMIT // _WORKER_BYTES), 1)
    workers = min(workers or fitting, visits)
    return workers, max(threads // workers, 1)


@contextmanager
def local_cluster(workers: int, threads: int) -> Iterator[Any]:
    """Processes that listen on loopback alone, and serve no web pages."""
    distributed = require("distributed", "cohort")
    config = {
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
        "distributed.scheduler.allowed-failures": 0,  # `run_each` gives the second try
        "distributed.worker.profile.enabled": False,
        "distributed.nanny.pre-spawn-environ": {},  # it would hold each worker to one thread
    }
    with (
        patch.dict(os.environ, dict.fromkeys(_THREAD_LIMITS, str(threads))),  # workers inherit it
        require("dask", "cohort").config.set(config),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # else it takes port 8787
            memory_limit=0,  # Dask would pause a worker for memory that it cannot free
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster


@contextmanager
def connect(scheduler: Any) -> Iterator[Any]:
    """`scheduler` is an address or a Dask cluster, which is left running."""
    try:
        client = require("distributed", "cohort").Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MpflowError(f"{scheduler}: no Dask scheduler answers there: {error}") from error
    with closing(client):
        yield client


def run_each(
    client: Any, function: Callable[[T], R], items: Sequence[T]
) -> Iterator[tuple[T, R | BaseException]]:
    """Each item with its result, or with what went wrong, as it finishes."""
    distributed = require("distributed", "cohort")

    def submit(batch: Sequence[T]) -> Iterator[tuple[T, R | BaseException]]:
        futures = {client.submit(function, item, pure=False): item for item in batch}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                answer = future.result()
            except Exception as error:
                answer = error
            future.release()  # or Dask would compute it again if its worker were lost
            yield futures[future], answer

    lost = []
    for item, answer in submit(items):
        if isinstance(answer, distributed.KilledWorker):
            lost.append(item)
        else:
            yield item, answer
    # Dask blames all that waited on a worker that died. Alone, only the culprit fails again.
    for item in lost:
        yield from submit([item])
