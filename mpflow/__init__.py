"""Sharp brain MRI from a thick-slice, blurred or undersampled scan, guided by a second contrast."""

from importlib import import_module
from typing import Any

from mpflow.errors import MpflowError
from mpflow.registry import Component, hookimpl

__all__ = ["Component", "MpflowError", "hookimpl"]

# These import torch, which takes seconds, so they load on first use.
_JOBS = {
    **{name: f"{name}.job" for name in ("reconstruct", "visit", "evaluate", "report", "cohort")},
    **{name: name for name in ("simulate", "train", "demo")},
}


def __getattr__(name: str) -> Any:
    if name not in _JOBS:
        raise AttributeError(f"module 'mpflow' has no attribute {name!r}")
    return getattr(import_module(f"mpflow.pipeline.{_JOBS[name]}"), name)
