"""Sharing a machine's cores."""

import os


def limit_threads(count: int | None) -> None:
    """Use at most this many CPU threads. Call it before NumPy is imported, to bind its BLAS too."""
    if count is None:
        return
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"):
        os.environ[name] = str(count)
    import torch

    torch.set_num_threads(count)


def thread_count() -> int | None:
    """The limit that was set, here or by a cluster's scheduler, or else the number of cores."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return (limit.isdecimal() and int(limit)) or os.cpu_count()
