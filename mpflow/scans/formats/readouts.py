"""ISMRMRD's table of readouts: which are image data, and where each belongs in k-space."""

from collections.abc import Iterator

import h5py
import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.formats.encoding import Encoding
from mpflow.scans.limits import MAX_READOUTS

# Bit numbers, from 1, of ISMRMRD's AcquisitionFlags.
NOISE, CALIBRATION, CALIBRATION_AND_IMAGING, _REVERSED = 19, 20, 21, 22
_AUXILIARY = (23, 24, *range(26, 32))  # navigators, phase correction, feedback, dummy scans
_BLOCK = 64  # readouts read at a time


def flagged(heads: np.ndarray, *bits: int) -> np.ndarray:
    return heads["flags"] & np.uint64(sum(1 << (bit - 1) for bit in bits)) != 0


def _blocks(table: h5py.Dataset) -> Iterator[np.ndarray]:
    # Whole rows: where only `head` is asked for, HDF5 still reads the samples, and keeps them.
    return (table[start : start + _BLOCK] for start in range(0, len(table), _BLOCK))


def read_heads(table: h5py.Dataset, name: str) -> np.ndarray:
    if table.ndim != 1 or not 0 < len(table) <= MAX_READOUTS:
        raise MpflowError(f"{name}: it has {table.size:,} readouts, not 1 to {MAX_READOUTS:,}")
    return np.concatenate([block["head"].copy() for block in _blocks(table)])


def read_samples(table: h5py.Dataset, wanted: np.ndarray, name: str) -> Iterator[np.ndarray]:
    """(coils, samples) of each wanted readout, without the samples that it marks to discard."""
    rows = (row for block in _blocks(table) for row in block)
    for row, keep in zip(rows, wanted[: np.flatnonzero(wanted).max(initial=-1) + 1], strict=False):
        if keep:
            head = row["head"]
            coils, length = int(head["active_channels"]), int(head["number_of_samples"])
            if row["data"].size != 2 * coils * length:
                raise MpflowError(f"{name}: a readout's length differs from its header's")
            samples = row["data"].astype(np.float32).view(np.complex64).reshape(coils, length)
            yield samples[:, head["discard_pre"] : length - int(head["discard_post"])]


def kspace_lines(heads: np.ndarray, name: str) -> np.ndarray:
    """Which readouts are image or calibration lines, once they are known to be one volume."""
    wanted = ~flagged(heads, NOISE, *_AUXILIARY) & (heads["encoding_space_ref"] == 0)
    imaging = heads[wanted & ~calibration_only(heads)]
    if imaging.size == 0:
        raise MpflowError(f"{name}: it holds noise or calibration readouts, but no image data")
    if flagged(imaging, _REVERSED).any():
        raise MpflowError(f"{name}: it has reversed readouts (EPI), which are not supported")
    for counter in ("contrast", "phase", "repetition", "set"):
        if (count := len(np.unique(imaging["idx"][counter]))) > 1:
            raise MpflowError(f"{name}: it holds {count} {counter}s; save one in a file of its own")
    if len(np.unique(heads["active_channels"][wanted])) > 1:
        raise MpflowError(f"{name}: its readouts differ in their number of coils")
    return wanted & np.isin(heads["idx"]["slice"], imaging["idx"]["slice"])


def calibration_only(heads: np.ndarray) -> np.ndarray:
    return flagged(heads, CALIBRATION) & ~flagged(heads, CALIBRATION_AND_IMAGING)


def _fit(first: np.ndarray, stop: np.ndarray, size: int) -> tuple[np.ndarray, int]:
    """Indices from distances to the centre, and the size of a matrix that holds them all."""
    low, high = int(first.min()), int(stop.max())
    shift = min(max(size // 2, -low), size - high)
    # Scanners differ by one on the centre of a full matrix, which only tilts the image's phase.
    if high - low > size or abs(shift - size // 2) > 1:
        shift = max(-low, high)
        size = 2 * shift
    return first + shift, size


def place(heads: np.ndarray, encoding: Encoding) -> tuple[np.ndarray, np.ndarray]:
    """Each readout's first (row, col, partition) in centred k-space, and that matrix's size."""
    length, centre = (heads[key].astype(int) for key in ("number_of_samples", "center_sample"))
    centre = np.where(centre > 0, centre, length // 2)  # writers may leave it unset
    ends = [(heads["discard_pre"] - centre, length - heads["discard_post"] - centre)]
    for axis in (1, 2):
        middle = encoding.centre[axis] or encoding.matrix[axis] // 2
        line = heads["idx"][f"kspace_encode_step_{axis}"].astype(int) - middle
        ends.append((line, line + 1))
    fits = [_fit(*pair, int(size)) for pair, size in zip(ends, encoding.matrix, strict=True)]
    return np.stack([first for first, _ in fits], 1), np.array([size for _, size in fits])
