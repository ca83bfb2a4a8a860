"""Failures of the machine, such as a lack of memory, as errors that a user can read."""

import errno
import os
import re
import traceback
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from mpflow.errors import MpflowError

P = ParamSpec("P")
R = TypeVar("R")

# torch, CUDA's libraries and ITK all raise a RuntimeError, so only its text tells the cause.
_NO_MEMORY = re.compile(
    "out of memory|not enough memory|allocate memory|bad.alloc|ALLOC(ATION)?_FAILED", re.IGNORECASE
)
_ON_GPU = re.compile(r"\b(CUDA|HIP|CUBLAS|CUDNN|CUFFT)[ _]", re.IGNORECASE)


def _cause(error: Exception) -> str | None:
    """None for an error that shows a bug, and so should keep its traceback."""
    text = str(error) if isinstance(error, RuntimeError) else ""
    if _NO_MEMORY.search(text) and _ON_GPU.search(text):
        return "the GPU ran out of memory; free some, or use --device cpu"
    out_of_memory = isinstance(error, MemoryError) or getattr(error, "errno", 0) == errno.ENOMEM
    if out_of_memory or _NO_MEMORY.search(text):
        return "there is not enough memory; give this job more, or crop the scan"
    if text.startswith("CUDA error"):
        return f"the GPU cannot be used ({text.splitlines()[0]}); use --device cpu"
    return None


def explaining_failures(job: Callable[P, R]) -> Callable[P, R]:
    """The job raises an MpflowError when memory, the GPU or the file system fails it."""

    @wraps(job)
    def explained(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return job(*args, **kwargs)
        except (MemoryError, RuntimeError, OSError) as error:
            if cause := _cause(error):
                traceback.clear_frames(error.__traceback__)  # their arrays would stay in memory
                first = next(iter((*args, *kwargs.values())), None)
                subject = f"{first}: " if isinstance(first, str | os.PathLike) else ""
                raise MpflowError(subject + cause) from error
            if isinstance(error, OSError) and error.filename:
                raise MpflowError(f"{error.filename}: {error.strerror}") from error
            raise

    return explained
