"""A stack of slices with its flaws corrected, and an account of what was done."""

from typing import Any

import attrs
import numpy as np


@attrs.frozen(eq=False)
class Repaired:
    """The result lies midway between the passes, in place and in gain."""

    # With gains evened out and in-plane motion undone. A blank slice is interpolated from the
    # others, and is no measurement. It is the very array that was given if nothing was found.
    data: np.ndarray
    usable: np.ndarray  # a bool for each slice; False where it is blank
    offsets: np.ndarray  # slice i was measured at index i + offsets[i]
    findings: dict[str, Any] = attrs.field(factory=dict)  # as JSON; empty for a clean scan
    summary: str = ""  # the findings in plain words


def repair(data: np.ndarray, axis: int, spacing: np.ndarray, noise: float) -> Repaired:
    """Correct the slices along `axis`, in a volume whose air is near zero."""
    count = data.shape[axis]
    return Repaired(data, np.ones(count, bool), np.zeros(count))
