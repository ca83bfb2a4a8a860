"""Where each ISMRMRD readout belongs in centred k-space."""

import numpy as np

from mpflow.scans.formats.encoding import Encoding

_ECHO_DRIFT = 0.1  # of the matrix; partial Fourier leaves out an eighth or more
_NEAR = 2  # lines by which the coils' phase can move the strongest line


def _central_line(lines: np.ndarray, peaks: np.ndarray, encoding: Encoding, axis: int) -> int:
    """The header's central line, unless the echo is plainly elsewhere.

    With partial Fourier, converters may number the lines from the first that was measured, and
    still give half the matrix as the centre.
    """
    size, first, last = int(encoding.matrix[axis]), int(lines.min()), int(lines.max())
    stated, echo = int(encoding.centre[axis]) or size // 2, int(lines[peaks.argmax()])
    at_stated = peaks[np.abs(lines - stated) <= _NEAR].max(initial=0)
    if abs(echo - stated) <= _ECHO_DRIFT * size or not peaks.max() > 2 * at_stated:
        return stated
    ending_at_edge = last + 1 - (size - size // 2)
    centre = ending_at_edge if abs(ending_at_edge - echo) <= _NEAR else echo
    fits = 2 * max(centre - first, last - centre) <= max(size, encoding.recon_matrix[axis])
    return centre if fits and first < centre < last else stated


def _fit(first: np.ndarray, stop: np.ndarray, size: int) -> tuple[np.ndarray, int]:
    """Indices from distances to the centre, and the size of a matrix that holds them all."""
    low, high = int(first.min()), int(stop.max())
    shift = min(max(size // 2, -low), size - high)
    # Scanners differ by one on the centre of a full matrix, which only tilts the image's phase.
    if high - low > size or abs(shift - size // 2) > 1:
        shift = max(-low, high)
        size = 2 * shift
    return first + shift, size


def place_readouts(
    heads: np.ndarray, peaks: np.ndarray, reference: np.ndarray, encoding: Encoding
) -> tuple[np.ndarray, np.ndarray]:
    """Each readout's first (row, col, partition) in centred k-space, and that matrix's size.

    `peaks` has each readout's largest sample, and `reference` marks a separate reference scan.
    """
    length, centre = (heads[key].astype(int) for key in ("number_of_samples", "center_sample"))
    centre = np.where(centre > 0, centre, length // 2)  # writers may leave it unset
    ends = [(heads["discard_pre"] - centre, length - heads["discard_post"] - centre)]
    for axis in (1, 2):
        lines = heads["idx"][f"kspace_encode_step_{axis}"].astype(int)
        central = _central_line(lines[~reference], peaks[~reference], encoding, axis)
        distances = lines - central
        if (own := lines[reference]).size:  # It may count its own lines, around their middle.
            middle, echo = (own.min() + own.max() + 1) // 2, own[peaks[reference].argmax()]
            if abs(middle - echo) < abs(central - echo):
                distances[reference] = own - middle
        ends.append((distances, distances + 1))
    fits = [_fit(*pair, int(size)) for pair, size in zip(ends, encoding.matrix, strict=True)]
    return np.stack([first for first, _ in fits], 1), np.array([size for _, size in fits])
