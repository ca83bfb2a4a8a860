"""Size limits, checked from headers before anything is allocated."""

from collections.abc import Sequence
from math import prod
from pathlib import Path

from mpflow.errors import MpflowError

MAX_VOXELS = 2**28  # a 640³ volume
MAX_AXIS = 4096
MAX_SAMPLES = 2**30  # complex k-space samples, 8 GiB
MAX_COILS = 128
MAX_READOUTS = 2**21  # of an ISMRMRD file
MAX_STACKS = 32  # images in one reconstruction, or in one visit
MAX_FILES = 20_000  # in a DICOM folder
MAX_TEXT = 2**24  # bytes of a sidecar or text header


def check_size(shape: Sequence[int], source: str, limit: int = MAX_VOXELS) -> None:
    if min(shape, default=0) < 1:
        raise MpflowError(f"{source}: it holds no data, as its shape is {tuple(map(int, shape))}")
    if prod(map(int, shape)) > limit or max(shape) > MAX_AXIS:
        raise MpflowError(
            f"{source}: {' × '.join(map(str, shape))} is too large; "
            f"the limit is {limit:,} values, and {MAX_AXIS} along an axis"
        )


def check_count(count: int, what: str, least: int = 1) -> None:
    if not least <= count <= MAX_STACKS:
        raise MpflowError(f"there are {count} {what}, and there must be {least} to {MAX_STACKS}")


def read_small(path: Path) -> bytes:
    """The content of a sidecar or text header."""
    if path.stat().st_size > MAX_TEXT:
        raise MpflowError(f"{path}: too large for a header; the limit is {MAX_TEXT:,} bytes")
    return path.read_bytes()
