"""Where Siemens's and GE's converters depart from plain ISMRMRD."""

import attrs
import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.formats.encoding import Encoding

_THICKEST_SLICE = 10.0  # mm; a 3-D field of view is deeper than this
_SLICES_AT_MOST, _PARTITIONS_AT_LEAST = 1.5, 2.5  # of `sharpness` below; between them it is unclear


def to_plain_samples(samples: np.ndarray, encoding: Encoding, slab: bool) -> None:
    """Make (layers, coils, rows, cols) the forward FFT of the image, in place."""
    if encoding.siemens:
        # Siemens's directions describe the forward FFT of its samples. That is the inverse FFT of
        # their conjugate, but for the sign of the phase. MRpro reads them in the same way.
        np.conjugate(samples, out=samples)
    # GE reverses the sign of every second line, which mridata-recon undoes where ChopY is 0.
    for axis, chopped in zip((2, 3, 0), encoding.chopped, strict=True):
        if chopped and (axis or slab):
            odd = samples.swapaxes(0, axis)[1::2]
            np.negative(odd, out=odd)


def echo_calibration(heads: np.ndarray, encoding: Encoding) -> np.ndarray:
    """GE's fast spin echo adds readouts with no phase encoding, numbered past the last line."""
    past = np.zeros(len(heads), bool)
    for axis in (1, 2):
        if encoding.ge and encoding.last[axis]:
            past |= heads["idx"][f"kspace_encode_step_{axis}"] > encoding.last[axis]
    return past


def with_slab_depth(encoding: Encoding, depth: float | None = None) -> Encoding:
    """ge_to_ismrmrd gives one slice's thickness as the depth of a 3-D field of view."""
    if depth is None and encoding.ge and encoding.field[2] < _THICKEST_SLICE:
        depth = encoding.field[2]
    if depth is None or encoding.matrix[2] == 1:
        return encoding
    size = encoding.matrix[2]
    return attrs.evolve(
        encoding,
        field=np.append(encoding.field[:2], depth * size),
        recon_field=np.append(encoding.recon_field[:2], depth * size),
        recon_matrix=np.append(encoding.recon_matrix[:2], size),
        slice_spacing=depth,
    )


def slices_are_partitions(
    heads: np.ndarray, peaks: np.ndarray, encoding: Encoding, name: str
) -> bool:
    """ge_to_ismrmrd counts a 3-D scan's partitions as slices, whether or not the scanner has
    transformed them into slices already. Only the samples can tell."""
    counters, slices = np.unique(heads["idx"]["slice"], return_inverse=True)
    if encoding.matrix[2] == 1 or len(counters) == 1 or heads["idx"]["kspace_encode_step_2"].any():
        return False
    strongest = np.zeros(len(counters))
    np.maximum.at(strongest, slices, peaks)
    # Away from its peak, the spectrum of a head falls off at once, but its slices change slowly.
    distance = np.abs(np.arange(len(strongest)) - strongest.argmax())
    sharpness = float(strongest.max() / strongest[distance >= min(2, distance.max())].max())
    if _SLICES_AT_MOST < sharpness < _PARTITIONS_AT_LEAST:
        raise MpflowError(
            f"{name}: its header describes a 3-D scan, but its readouts are numbered by slice, and "
            "their signal does not tell partitions from slices. Number partitions in "
            "kspace_encode_step_2, or for 2-D slices set encodedSpace's matrix size z to 1"
        )
    return sharpness >= _PARTITIONS_AT_LEAST
