"""Size limits, checked from headers before anything is allocated."""

from collections.abc import Sequence
from math import prod

from mpflow.errors import MpflowError

MAX_VOXELS = 2**28  # a 640³ volume
MAX_AXIS = 4096
MAX_SAMPLES = 2**30  # complex k-space samples, 8 GiB


def check_size(shape: Sequence[int], source: str, limit: int = MAX_VOXELS) -> None:
    if prod(map(int, shape)) > limit or max(shape) > MAX_AXIS:
        raise MpflowError(
            f"{source}: {' × '.join(map(str, shape))} is too large; "
            f"the limit is {limit:,} values, and {MAX_AXIS} along an axis"
        )
