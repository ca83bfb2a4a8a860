"""ISMRMRD raw data: readouts, each with its own header, gathered into Cartesian k-space."""

import attrs
import h5py
import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.formats import readouts, vendors
from mpflow.scans.formats.encoding import Encoding
from mpflow.scans.formats.grid import axis_grid, on_recon_grid
from mpflow.scans.formats.layout import check_samples
from mpflow.scans.formats.lines import place_readouts
from mpflow.scans.formats.partitions import has_all_partitions, to_slices
from mpflow.scans.formats.positions import affine_of, as_one_slab, order_slices
from mpflow.scans.formats.samples import as_kspace
from mpflow.scans.formats.wrapping import unwrap, wrapped_axes
from mpflow.scans.geometry import middle
from mpflow.scans.types import KSpace

_ECHOES_LEFT_OUT = (
    "the readouts past the header's last line, which calibrate GE's fast spin echo, were left "
    "out; phase differences between the echoes are not corrected"
)


def _gather(
    table: h5py.Dataset, wanted: np.ndarray, places: np.ndarray, shape: list[int], name: str
) -> tuple[np.ndarray, float]:
    """The mean of the readouts at each place, and how many a sample usually has."""
    check_samples(shape, name)
    samples, counts = np.zeros(shape, np.complex64), np.zeros([shape[0], 1, *shape[2:]], np.uint16)
    lines = readouts.read_samples(table, wanted, name)
    for (row, col, layer), line in zip(places, lines, strict=True):
        where = np.s_[layer, :, row : row + line.shape[1], col]
        samples[where] += line
        counts[where] += 1
    samples /= np.maximum(counts, 1)
    return samples, float(np.median(counts[counts > 0]))


def _noise(table: h5py.Dataset, heads: np.ndarray, line: np.void, name: str) -> np.ndarray | None:
    """Noise scans, at the level that they would have had with this line's dwell time."""
    wanted = readouts.flagged(heads, readouts.NOISE)
    wanted &= heads["active_channels"] == line["active_channels"]
    dwell, dwells = float(line["sample_time_us"]), heads["sample_time_us"][wanted]
    scans = zip(dwells, readouts.read_samples(table, wanted, name), strict=True)
    parts = [scan * (float(own) / dwell if own > 0 < dwell else 1) ** 0.5 for own, scan in scans]
    if parts and not np.isfinite(noise := np.concatenate(parts, 1)).all():
        raise MpflowError(f"{name}: its noise scan holds NaN or infinite samples")
    return noise if parts and noise.any() else None


def _slices_of_slab(samples: np.ndarray, encoding: Encoding, name: str) -> np.ndarray:
    """From k-space along axis 0 to reconSpace's slices."""
    size, kept, _ = axis_grid(encoding, 2)
    if size > len(samples):
        check_samples((size, *samples.shape[1:]), name)
        measured, samples = samples, np.zeros((size, *samples.shape[1:]), np.complex64)
        samples[middle(size, len(measured))] = measured
    return to_slices(samples)[middle(size, kept)]


def read_ismrmrd(table: h5py.Dataset, encoding: Encoding, name: str) -> KSpace:
    every, peaks = readouts.read_heads(table, name)
    wanted = readouts.kspace_lines(every, encoding, name)
    notes = [_ECHOES_LEFT_OUT] if vendors.echo_calibration(every, encoding).any() else []
    heads, peaks, spacing = every[wanted], peaks[wanted], None
    if vendors.slices_are_partitions(heads, peaks, encoding, name):
        heads, spacing = as_one_slab(heads, int(encoding.matrix[2]))
    encoding = vendors.with_slab_depth(encoding, spacing)
    apart = readouts.separate_reference(heads, encoding)
    places, matrix = place_readouts(heads, peaks, apart, encoding)
    slices, geometry = order_slices(heads, name)
    slab = bool(np.ptp(places[:, 2]))
    if slab and slices.any():
        raise MpflowError(f"{name}: it holds several 3-D slabs, which is not supported")
    if not slab:
        places[:, 2], matrix[2] = slices, slices.max() + 1
    shape = [int(n) for n in (matrix[2], heads["active_channels"][0], *matrix[:2])]

    arrays, averages = [], []  # of the image, and then of any separate reference scan
    for part in (~apart, apart)[: 1 + int(apart.any())]:
        chosen = wanted.copy()
        chosen[wanted] = part
        samples, count = _gather(table, chosen, places[part], shape, name)
        vendors.to_plain_samples(samples, encoding, slab)
        arrays.append(samples)
        averages.append(count)
    notes += unwrap(arrays, wrapped_axes(arrays[-1], slab))  # a reference scan has central lines

    order, encoding = [0, 1, 2], attrs.evolve(encoding, matrix=matrix)
    depth = encoding.slice_spacing
    if slab:
        if not has_all_partitions(arrays[0]):  # then slices lie along the readout, which is whole
            order, arrays = [1, 2, 0], [array.transpose(2, 1, 3, 0) for array in arrays]
        encoding = encoding.permuted(order)
        arrays = [_slices_of_slab(array, encoding, name) for array in arrays]
        depth = axis_grid(encoding, 2)[2]
    elif geometry is not None and geometry.step is not None:
        depth = float(np.linalg.norm(geometry.step))
    scan, *reference = (on_recon_grid(as_kspace(a, name), encoding, depth) for a in arrays)
    if (noise := _noise(table, every, heads[~apart][0], name)) is not None:
        noise = (noise.conj() if encoding.siemens else noise) / averages[0] ** 0.5
    return attrs.evolve(
        scan,
        affine=None if geometry is None else affine_of(scan, geometry, order),
        noise=noise,
        calibration=reference[0].data if reference else None,
        notes=tuple(notes),
    )
