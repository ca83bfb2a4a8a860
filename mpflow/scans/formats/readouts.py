"""ISMRMRD's table of readouts: reading it, and which of them are image data."""

from collections.abc import Iterator

import h5py
import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.formats.encoding import Encoding
from mpflow.scans.formats.vendors import echo_calibration
from mpflow.scans.limits import MAX_READOUTS

# Bit numbers, from 1, of ISMRMRD's AcquisitionFlags.
NOISE, CALIBRATION, CALIBRATION_AND_IMAGING, _REVERSED = 19, 20, 21, 22
_AUXILIARY = (23, 24, *range(26, 32))  # navigators, phase correction, feedback, dummy scans
_BLOCK = 64  # readouts read at a time


def flagged(heads: np.ndarray, *bits: int) -> np.ndarray:
    return heads["flags"] & np.uint64(sum(1 << (bit - 1) for bit in bits)) != 0


def calibration_only(heads: np.ndarray) -> np.ndarray:
    return flagged(heads, CALIBRATION) & ~flagged(heads, CALIBRATION_AND_IMAGING)


def _blocks(table: h5py.Dataset) -> Iterator[np.ndarray]:
    # Whole rows: where only `head` is asked for, HDF5 still reads the samples, and keeps them.
    return (table[start : start + _BLOCK] for start in range(0, len(table), _BLOCK))


def read_heads(table: h5py.Dataset, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Each readout's header, and the magnitude of its largest sample."""
    if table.ndim != 1 or not 0 < len(table) <= MAX_READOUTS:
        raise MpflowError(f"{name}: it has {table.size:,} readouts, not 1 to {MAX_READOUTS:,}")
    heads, peaks = [], []
    for block in _blocks(table):
        heads.append(block["head"].copy())
        for parts in block["data"]:
            peaks.append(np.hypot(parts[:-1:2], parts[1::2]).max(initial=0))
    # NaN is refused later, by name.
    return np.concatenate(heads), np.nan_to_num(peaks, posinf=0)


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


def kspace_lines(heads: np.ndarray, encoding: Encoding, name: str) -> np.ndarray:
    """Which readouts are image or calibration lines, once they are known to be one volume."""
    space = heads["encoding_space_ref"]
    wanted = (space == 0) | (calibration_only(heads) & np.isin(space, encoding.same_field))
    wanted &= ~flagged(heads, NOISE, *_AUXILIARY) & ~echo_calibration(heads, encoding)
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


def separate_reference(heads: np.ndarray, encoding: Encoding) -> np.ndarray:
    """The readouts of a reference scan that has its own contrast, and is not image data."""
    only, lines = calibration_only(heads), heads["idx"]["kspace_encode_step_1"]
    if encoding.separate_calibration or not only.any():
        return only
    # Where the header does not say, lines that miss the image's centre have their own numbers.
    lines = lines[flagged(heads, CALIBRATION, CALIBRATION_AND_IMAGING)]
    centre = encoding.centre[1] or encoding.matrix[1] // 2
    own_numbers = lines.min() <= 1 < centre - lines.max()
    return only & (own_numbers | (heads["encoding_space_ref"] != 0))
