"""What all k-space passes through, whatever its format: the mask, and checks of its sense."""

import numpy as np

from mpflow.errors import MpflowError
from mpflow.scans.types import KSpace

_STRAY_ZEROS = 1e-3  # the share of a slice's samples that may be zero by chance; less than a line
_CANDIDATES = 16  # the strongest samples that are tried as the peak, as some may be spikes


def _median_around(strength: np.ndarray, point: np.ndarray) -> float:
    """The median of the measured samples near a point, so that a lone spike does not count."""
    near = (np.arange(at - 2, at + 3) % n for at, n in zip(point, strength.shape, strict=True))
    block = strength[np.ix_(*near)]
    return float(np.median(block[block > 0])) if block.any() else 0.0


def _require_centred(strength: np.ndarray, name: str) -> None:
    """An image's spectrum has one tall peak, which unshifted or misnamed axes move away."""
    shape = np.array(strength.shape)
    strongest = np.argpartition(-strength, min(_CANDIDATES, strength.size - 1), None)[:_CANDIDATES]
    points = np.transpose(np.unravel_index(strongest, strength.shape))
    peak = max(points, key=lambda point: (_median_around(strength, point), strength[*point]))
    rivals = _median_around(strength, shape // 2), np.median(strength[strength > 0])
    tall = _median_around(strength, peak) > 3 * max(rivals)
    if tall and (np.abs(peak - shape // 2) > shape / 4 + 1).any():
        raise MpflowError(
            f"{name}: its k-space of {shape[0]} × {shape[1]} peaks at row {peak[0]}, column "
            f"{peak[1]}, far from the middle. It must be centred (fftshift) k-space, "
            "and axes in another order need --layout"
        )


def survey(samples: np.ndarray, name: str) -> np.ndarray:
    """Where each slice is not zero, once its samples are known to be finite and centred."""
    present = np.empty((len(samples), *samples.shape[2:]), bool)
    strength = np.zeros(samples.shape[2:])
    for index, coils in enumerate(samples):
        magnitude = np.abs(coils).max(0)
        if not np.isfinite(magnitude).all():
            raise MpflowError(f"{name}: its k-space holds NaN or infinite samples")
        present[index] = magnitude > 0
        strength += magnitude
    if not present.any():
        raise MpflowError(f"{name}: it holds no signal: every sample is zero")
    _require_centred(strength, name)
    return present


def _mask_from_zeros(present: np.ndarray) -> np.ndarray:
    """One mask for all slices, unless they differ. An empty slice is taken as measured."""
    union, counts = np.asarray(present.any(0, keepdims=True)), present.sum((1, 2))
    usual = (counts == 0) | (counts >= (1 - _STRAY_ZEROS) * union.sum())
    return union if usual.all() else np.where(usual[:, None, None], union, present)


def _readings(stored: np.ndarray, shape: tuple[int, ...]) -> list[np.ndarray]:
    """The ways that a stored mask fits (slices, rows, cols), the most usual first."""
    slices, rows, cols = shape
    shapes = [(1, 1, cols), (1, rows, 1), (1, rows, cols), (slices, 1, cols), (slices, rows, cols)]
    lengths = [n for n in stored.shape if n != 1]
    return [stored.reshape(s) != 0 for s in shapes if [n for n in s if n != 1] == lengths]


def _with_stored(found: np.ndarray, stored: np.ndarray, slices: int, name: str) -> np.ndarray:
    """A stored mask may leave samples out, but cannot turn zero padding into data."""
    readings = _readings(stored, (slices, *found.shape[1:]))
    if not readings:
        raise MpflowError(
            f"{name}: its mask of shape {stored.shape} does not fit k-space of "
            f"{found.shape[1]} rows and {found.shape[2]} columns"
        )
    mask = min(readings, key=lambda reading: (found & ~reading).any())
    kept = found & mask
    rows, cols = (np.flatnonzero(found.any((0, axis))) for axis in (2, 1))
    holes = (mask & ~found)[:, rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1]
    if not kept.any() or ((found & ~mask).any() and holes.sum() > 0.25 * kept.sum()):
        raise MpflowError(f"{name}: its mask does not match the samples that are not zero")
    return kept


def as_kspace(samples: np.ndarray, name: str, stored_mask: np.ndarray | None = None) -> KSpace:
    """Takes over `samples`, complex64 of (slices, coils, rows, cols)."""
    present = survey(samples, name)
    mask = _mask_from_zeros(present)
    if stored_mask is not None:
        mask = _with_stored(mask, stored_mask, len(samples), name)
        if (present & ~mask).any():
            samples *= mask[:, None]
    return KSpace(np.moveaxis(samples, 0, 3), np.moveaxis(mask, 0, 2), name)
