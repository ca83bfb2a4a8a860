"""ISMRMRD raw data: readouts, each with its own header, gathered into Cartesian k-space."""

import attrs
import h5py
import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.formats import readouts
from mpflow.scans.formats.encoding import Encoding, axis_grid, centred, on_recon_grid
from mpflow.scans.formats.layout import check_samples
from mpflow.scans.formats.partitions import complete_along, to_slices
from mpflow.scans.formats.samples import as_kspace
from mpflow.scans.formats.stack import LPS_TO_RAS, stack
from mpflow.scans.formats.volume import check_affine
from mpflow.scans.types import KSpace


@attrs.frozen(eq=False)
class _Placement:
    directions: np.ndarray  # rows: readout, phase encoding, slice
    centre: np.ndarray  # of the first slice, in LPS
    step: np.ndarray | None  # to the next slice


def _order_slices(heads: np.ndarray, name: str) -> tuple[np.ndarray, _Placement | None]:
    """Each readout's slice. Counters follow the order of excitation, so positions decide."""
    _, firsts, slices = np.unique(heads["idx"]["slice"], return_index=True, return_inverse=True)
    positions = heads["position"][firsts].astype(float)
    keys = "read_dir", "phase_dir", "slice_dir"
    directions = np.stack([heads[key][firsts] for key in keys], 1).astype(float)
    if not np.allclose(directions[0] @ directions[0].T, np.eye(3), atol=0.01):
        return slices, None
    if not np.allclose(directions, directions[0], atol=0.01):
        raise MpflowError(f"{name}: its slices are not parallel")
    if len(firsts) == 1:
        return slices, _Placement(directions[0], positions[0], None)
    if not positions.any():  # simulators leave them unset
        return slices, None
    order, step = stack(positions, directions[0, 2], name)
    return np.argsort(order)[slices], _Placement(directions[0], positions[order[0]], step)


def _gather(
    table: h5py.Dataset, wanted: np.ndarray, places: np.ndarray, shape: list[int], name: str
) -> tuple[np.ndarray, float]:
    """The mean of the readouts at each place, and how many a sample usually has."""
    check_samples(shape, name)
    samples, counts = np.zeros(shape, np.complex64), np.zeros([shape[0], 1, *shape[2:]], np.uint16)
    lines = readouts.read_samples(table, wanted, name)
    with np.errstate(over="ignore", invalid="ignore"):  # NaN is refused later, by name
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
    scans = zip(
        heads["sample_time_us"][wanted], readouts.read_samples(table, wanted, name), strict=True
    )
    dwell = float(line["sample_time_us"])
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
        samples[centred(size, len(measured))] = measured
    return to_slices(samples, 0)[centred(size, kept)]


def _affine(scan: KSpace, placement: _Placement, order: list[int]) -> np.ndarray | None:
    """A readout's position is the middle of its slice or slab: index n // 2 of the image."""
    if scan.spacing is None or scan.crop is None:
        return None
    affine, middle = np.eye(4), np.array([*scan.crop, scan.data.shape[3]]) // 2
    affine[:3, :3] = placement.directions[order].T * scan.spacing
    if placement.step is not None:
        affine[:3, 2], middle[2] = placement.step, 0
    affine[:3, 3] = placement.centre - affine[:3, :3] @ middle
    check_affine(affine, scan.source)
    return LPS_TO_RAS @ affine


def read_ismrmrd(table: h5py.Dataset, encoding: Encoding, name: str) -> KSpace:
    every = readouts.read_heads(table, name)
    wanted = readouts.kspace_lines(every, name)
    heads = every[wanted]
    places, matrix = readouts.place(heads, encoding)
    slices, placement = _order_slices(heads, name)
    slab = bool(np.ptp(places[:, 2]))
    if slab and slices.any():
        raise MpflowError(f"{name}: it holds several 3-D slabs, which is not supported")
    if not slab:
        places[:, 2], matrix[2] = slices, slices.max() + 1
    shape = [int(n) for n in (matrix[2], heads["active_channels"][0], *matrix[:2])]

    # A separate reference scan has another contrast, so it must not mix with the image's lines.
    apart = readouts.calibration_only(heads) & encoding.separate_calibration
    arrays, averages = [], []
    for part in (~apart, apart)[: 1 + int(apart.any())]:
        chosen = wanted.copy()
        chosen[wanted] = part
        samples, count = _gather(table, chosen, places[part], shape, name)
        arrays.append(samples)
        averages.append(count)

    order, encoding = [0, 1, 2], attrs.evolve(encoding, matrix=matrix)
    depth = encoding.recon_field[2] / encoding.recon_matrix[2]
    if slab:
        if not complete_along(arrays[0], 0):  # the readout always is, so slices lie along that
            order, arrays = [1, 2, 0], [array.transpose(2, 1, 3, 0) for array in arrays]
        encoding = encoding.permuted(order)
        arrays = [_slices_of_slab(array, encoding, name) for array in arrays]
        depth = axis_grid(encoding, 2)[2]
    elif placement is not None and placement.step is not None:
        depth = np.linalg.norm(placement.step)
    scan, *reference = (on_recon_grid(as_kspace(a, name), encoding, depth) for a in arrays)
    noise = _noise(table, every, heads[~apart][0], name)
    return attrs.evolve(
        scan,
        affine=None if placement is None else _affine(scan, placement, order),
        noise=None if noise is None else noise / averages[0] ** 0.5,
        calibration=reference[0].data if reference else None,
    )
