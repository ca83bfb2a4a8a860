"""The profile network's inputs, or cues: a scan's edges and spectra along one axis."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mpflow.toolkit import TISSUE, dct_matrix, spread_over
from mpflow_operators.image.profiles.matrices import along, profile_matrix

# These were chosen by trial. The shipped network was trained with them, so retrain after a change.
WINDOW = 8  # voxels along the axis
EDGES, EDGE_CUES, SPECTRAL_CUES = 256, 13, 48 + 3 * 30
_EDGE_VOXELS, _SPECTRUM_VOXELS, _PATCHES = 60_000, 12_000, 2500  # how much of a scan is sampled
_STEEPEST, _FEWEST_EDGES = 0.12, 16  # the share of edges that are read, and their least number
_RIPPLE, _FLOOR = 0.05, 0.2  # smaller shares of an edge's rise and of noise power are flattened
_FINE_MM = 1.3  # an axis with voxels up to this size counts as sharp
_HALVED, _SHORTEST = 0.55, 6  # another axis is halved below this relative spacing, if this long
_DETAIL = np.array([[-1, 0, 1], [0, 0, 3], [2, 3, 3]])  # the kind of each 3 × 3 DCT coefficient


def _windows(volume: np.ndarray, axis: int, voxels: int) -> np.ndarray:
    """Every run of `WINDOW` voxels that meets tissue, in lines that total about `voxels`."""
    lines = np.moveaxis(volume, axis, 2)
    places = spread_over(lines[..., 0].size, voxels // lines.shape[2])
    lines = lines[np.unravel_index(places, lines.shape[:2])]
    runs = sliding_window_view(lines, WINDOW, 1)
    return runs[sum(runs[..., at] for at in range(2, 6)) > 4 * TISSUE]


def _edge_cues(windows: np.ndarray, noise: float) -> tuple[np.ndarray, int]:
    """The steepest edges, each flipped so that it rises, and how many there were.

    A Gaussian spreads a step over three voxels, a box over two, and truncated k-space rings.
    """
    steps = np.abs(np.diff(windows[:, 2:6]))
    peaks = np.flatnonzero(steps[:, 1] > np.maximum(steps[:, 0], steps[:, 2]) + 1e-4)
    if not peaks.size:
        return np.zeros((EDGES, EDGE_CUES)), 0
    count = max(round(_STEEPEST * len(peaks)), min(len(peaks), _FEWEST_EDGES))
    steepest = peaks[np.argsort(-steps[peaks, 1])[:count]]
    edges = windows[steepest[np.arange(EDGES) * count // EDGES]]
    edges = np.where(edges[:, 4:5] > edges[:, 3:4], edges, edges[:, ::-1])
    rise = edges[:, 4:5] - edges[:, 3:4]
    shape = np.arcsinh(np.hstack([np.delete(np.diff(edges), 3, 1), edges[:, :4]]) / rise / _RIPPLE)
    masked = (edges[:, :4] == 0).mean(1, keepdims=True)
    return np.hstack([shape, np.log(rise), np.log(noise / rise), masked]), count


def _spectra(volume: np.ndarray, axis: int, noise: float) -> np.ndarray:
    """Log energy above the noise at each frequency: all over the head, and inside it."""
    windows = _windows(volume, axis, _SPECTRUM_VOXELS)
    energy = (windows @ dct_matrix(WINDOW)[1:].T) ** 2
    inside = windows.min(1) > TISSUE
    means = np.stack([part.sum(0) / max(len(part), 1) for part in (energy, energy[inside])])
    return np.log(np.maximum(means - noise**2, _FLOOR * noise**2))


def _detail_spectra(volume: np.ndarray, noise: float) -> np.ndarray:
    """Spectra along the last axis, of four kinds of detail across it.

    Fine detail hardly lasts from one coarse voxel to the next, whatever the anatomy. So its
    spectrum is flat, unless neighbouring voxels overlap as Gaussian ones do.
    """
    shape = np.minimum(volume.shape, (3, 3, WINDOW))
    views = sliding_window_view(volume, shape.tolist())
    places = np.unravel_index(spread_over(views[..., 0, 0, 0].size, _PATCHES), views.shape[:3])
    tissue = views[(*places, 0, 0, WINDOW // 2)] > TISSUE
    patches = views[tuple(place[tissue] for place in places)].reshape(-1, shape.prod())
    across = np.kron(dct_matrix(shape[0]), dct_matrix(shape[1]))
    energy = (patches @ np.kron(across, dct_matrix(WINDOW)).T.astype(np.float32)) ** 2
    members = _DETAIL[: shape[0], : shape[1]].ravel() == np.arange(4)[:, None]
    bands = np.kron(members / members.sum(1, keepdims=True).clip(1), np.eye(4).repeat(2, 1) / 2)
    bands = (energy @ bands.T.astype(np.float32)).reshape(-1, 4, 4)  # patch, kind, frequency
    total, count = bands.mean(2, keepdims=True), max(len(bands), 1)
    # Once with strong detail counting for more, and once with every patch counting alike.
    plain = np.log(np.maximum(bands.sum(0) / count - noise**2, _FLOOR * noise**2))
    even = np.log((bands / (total + 2 * noise**2)).sum(0) / count + 0.01)
    return np.hstack([np.diff(plain, prepend=2 * np.log(noise)), np.diff(even)]).ravel()


def _details(volume: np.ndarray, spacing: np.ndarray, axis: int, noise: float) -> list[float]:
    """Those spectra at three scales. Each halves the other axes, if they are fine enough."""
    order = [*sorted({0, 1, 2} - {axis}, key=lambda a: (spacing[a], -volume.shape[a])), axis]
    volume, sizes, cues = volume.transpose(order), spacing[order] / spacing[axis], []
    for level in range(3):
        for other in (0, 1):
            if level and sizes[other] < _HALVED and volume.shape[other] >= _SHORTEST:
                lines = volume.swapaxes(0, other)
                volume = ((lines[:-1:2] + lines[1::2]) / 2).swapaxes(0, other)
                sizes[other], noise = 2 * sizes[other], noise / 2**0.5
        cues += [*_detail_spectra(volume, noise), *np.log(sizes[:2]).clip(-2.5, 1.5)]
    return cues


def profile_cues(
    volume: np.ndarray, spacing: np.ndarray, axis: int, noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """Cues from each edge and from the whole scan, for a volume with bright tissue at 1.

    The fine axes are averaged into voxels as large as the coarse one's. That quietens the noise,
    and shows what spectrum this very head has under a box profile.
    """
    noise = max(noise, 1e-3)
    edges, count = _edge_cues(_windows(volume, axis, _EDGE_VOXELS), noise)
    details = _details(volume, spacing, axis, noise)
    quiet, fine = noise, [a for a in range(3) if a != axis and spacing[a] <= _FINE_MM]
    for other in fine:
        size = volume.shape[other]
        coarse = np.clip(round(size * spacing[other] / spacing[axis]), 1, size)
        box = profile_matrix(size, coarse, "box")
        volume, quiet = along(box, volume, other), quiet * np.linalg.norm(box, axis=1).mean()
    own = _spectra(volume, axis, quiet)
    known = [own - _spectra(volume, a, quiet) for a in fine if volume.shape[a] >= WINDOW]
    differences = np.array(known or [np.zeros_like(own)])
    sizes = np.log([spacing[axis], noise, quiet, min(count + 1, EDGES)])
    spectra = [np.diff(part, prepend=0) for part in (own, differences.min(0), differences.max(0))]
    whole = np.concatenate([np.ravel(spectra), sizes, [len(known) > 0, len(known) > 1], details])
    return edges.astype(np.float32), whole.astype(np.float32)
