"""3-D k-space as a stack of 2-D problems, by a transform along a fully sampled axis."""

import numpy as np


def to_slices(samples: np.ndarray) -> np.ndarray:
    """The centred, orthonormal inverse FFT along axis 0, in place and coil by coil."""
    for coil in samples.swapaxes(0, 1):
        image = np.fft.ifft(np.fft.ifftshift(coil, 0), axis=0, norm="ortho")
        coil[...] = np.fft.fftshift(image, 0)
    return samples


def has_all_partitions(samples: np.ndarray) -> bool:
    """Whether each line along axis 0 of (partitions, coils, rows, cols) is whole or absent.

    Zero padding at its ends does not count as missing: it interpolates.
    """
    present = np.asarray(samples.any(1)).reshape(len(samples), -1)
    present = present[:, present.any(0)]
    used = np.flatnonzero(present.any(1))
    return used.size == 0 or bool(present[used[0] : used[-1] + 1].mean() > 0.999)
