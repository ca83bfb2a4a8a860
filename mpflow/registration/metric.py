"""How well two contrasts agree in fine detail, patch by patch.

Within a centimetre or two, one contrast is nearly a linear function of the other, whatever the
contrasts and bias fields. Their squared correlation r² there measures the fit.
A `motion` is a 4 × 4 matrix from positions in the scan to positions in the aux, in mm.
"""

import attrs
import numpy as np
from nibabel.affines import apply_affine

from mpflow.registration.pyramid import PyramidLevel, dilated, look_up
from mpflow.scans.resample import widths_along

_SIDE_MM = 16  # of a patch
_MOST = 600  # patches
_FEWEST = 3  # independent patches, below which nothing can be said
_FLAT = 0.015  # RMS detail, of bright tissue, at which a patch counts half


def trends(shape: tuple[int, ...], degree: int) -> np.ndarray:
    """An orthonormal basis of the polynomials over a patch, as columns."""
    x, y = np.indices(shape).reshape(2, -1)
    terms = [x**i * y**j for i in range(degree + 1) for j in range(degree + 1 - i)]
    return np.linalg.qr(np.stack(terms, 1))[0].astype(np.float32)


def detail(values: np.ndarray, degree: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """(patches, rows, cols) less their trends, as rows of unit norm; and the norms they had."""
    basis, flat = trends(values.shape[1:], degree), values.reshape(len(values), -1)
    rest = flat - flat @ basis @ basis.T
    norm = np.linalg.norm(rest, axis=1) + 1e-4
    return rest / norm[:, None], norm


@attrs.frozen(eq=False)
class Patches:
    """Square patches of the scan, in its best plane, that lie well inside both heads."""

    values: np.ndarray  # (patches, rows, cols)
    centres: np.ndarray  # (patches, 3), mm
    sides: np.ndarray  # (2, 3): mm from one sample to the next
    hop: np.ndarray  # (2,): the resolution, in samples
    independent: float  # about how many patches would cover the same tissue without overlap

    def points(self, margin: np.ndarray | int = 0) -> np.ndarray:
        size = np.array(self.values.shape[1:]) + 2 * margin
        offsets = (np.moveaxis(np.indices(size), 0, -1) - size // 2) @ self.sides
        return self.centres[:, None, None] + offsets

    @property
    def weights(self) -> np.ndarray:
        """They sum to 1. A flat patch holds only noise."""
        weights = 1 / (1 + _FLAT**2 * self.values[0].size / detail(self.values)[1] ** 2)
        return weights / weights.sum()

    def fit(self, aux: PyramidLevel, motion: np.ndarray) -> np.ndarray:
        """r² in each patch."""
        values = aux.sample(apply_affine(motion, self.points()))
        return (detail(values)[0] * detail(self.values)[0]).sum(1) ** 2

    def distance(self, motion: np.ndarray, other: np.ndarray) -> float:
        """The RMS gap in mm between where two motions take the patches."""
        return float(np.sqrt((apply_affine(motion - other, self.centres) ** 2).sum(1).mean()))


def choose_patches(scan: PyramidLevel, aux: PyramidLevel, motion: np.ndarray) -> Patches | None:
    """None where the two share too little tissue to be compared."""
    image, shape = scan.image, np.array(scan.tissue.shape)
    shared = np.minimum(shape * image.spacing, widths_along(aux.edges, image.affine))
    normal = np.argmin(shared / scan.resolution**2)
    plane = np.arange(3) != normal
    reach = np.round(_SIDE_MM / 2 / image.spacing).clip(2, 4).astype(int) * plane
    offsets = np.indices(2 * reach + 1).reshape(3, -1).T - reach

    fits = np.zeros(shape, bool)
    clear = tuple(map(slice, reach, shape - reach))
    fits[clear] = ~dilated(~scan.interior, reach)[clear]
    flat = np.flatnonzero(fits)
    # The same draw at every run: an even stride could fall into step with the rows.
    drawn = np.random.default_rng(0).choice(flat, min(len(flat), 20 * _MOST), replace=False)
    centres = np.stack(np.unravel_index(drawn, shape), 1)
    corners = centres[:, None] + offsets[(np.abs(offsets) == reach).all(1)]
    inside = look_up(aux.interior, aux.indices(apply_affine(motion @ image.affine, corners)))
    centres = centres[inside.all(1)]

    # Layers closer than the resolution repeat each other; patches reach beyond their centres.
    hop, layers = np.maximum(scan.resolution / image.spacing, 1), len(np.unique(centres[:, normal]))
    across = np.sqrt(len(centres) * len(flat) / max(len(drawn) * layers, 1) / len(offsets)) + 0.8
    if (independent := across**2 * max(layers / hop[normal], 1)) < _FEWEST:
        return None
    centres = centres[:_MOST]
    values = look_up(image.data, centres[:, None] + offsets).reshape(-1, *(2 * reach + 1)[plane])
    return Patches(
        values,
        apply_affine(image.affine, centres),
        image.affine[:3, :3].T[plane],
        np.round(hop[plane]).astype(int),
        float(min(independent, len(centres))),
    )
