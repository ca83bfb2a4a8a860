"""3-D k-space as a stack of 2-D problems, by a transform along a fully sampled axis."""

import numpy as np

from mpflow.errors import MpflowError


def to_slices(samples: np.ndarray, axis: int) -> np.ndarray:
    """The centred, orthonormal inverse FFT along one axis, in place and coil by coil."""
    for coil in np.moveaxis(samples, 1, 0):
        along = max(axis - 1, 0)
        shifted = np.fft.ifftshift(coil, along)
        with np.errstate(over="ignore", invalid="ignore"):  # NaN is refused later, by name
            coil[...] = np.fft.fftshift(np.fft.ifft(shifted, axis=along, norm="ortho"), along)
    return samples


def complete_along(samples: np.ndarray, axis: int) -> bool:
    """Whether each line along this axis of (partitions, coils, rows, cols) is whole or absent.

    Zero padding at its ends does not count as missing: it interpolates.
    """
    present = np.asarray(samples.any(1, keepdims=True))
    present = np.moveaxis(present, axis, 0).reshape(samples.shape[axis], -1)
    present = present[:, present.any(0)]
    used = np.flatnonzero(present.any(1))
    return used.size == 0 or bool(present[used[0] : used[-1] + 1].mean() > 0.999)


def peak_sharpness(peaks: np.ndarray) -> float:
    """How many times the largest of the layers' peaks exceeds those two or more layers from it.

    The spectrum of a head falls off at once, whereas its slices change slowly.
    """
    distance = np.abs(np.arange(len(peaks)) - peaks.argmax())
    others = peaks[distance >= min(2, distance.max())]
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(peaks.max() / others.max())


def from_partitions(samples: np.ndarray, name: str) -> np.ndarray:
    """(partitions, coils, rows, cols) as slices, where the partitions are fully sampled."""
    if not complete_along(samples, 0):
        raise MpflowError(
            f"{name}: this 3-D k-space is undersampled along its partitions. Name its fully "
            "sampled axis (the readout) 'partitions' in --layout, and slices will lie along it"
        )
    return to_slices(samples, 0)
