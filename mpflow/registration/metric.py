"""How well two contrasts agree in fine detail, patch by patch.

Within a centimetre or two, one contrast is nearly a linear function of the other, whatever the
contrasts and bias fields. Their squared correlation r² there measures the fit.
"""

import attrs
import numpy as np
from nibabel.affines import apply_affine

from mpflow.registration.pyramid import PyramidLevel, dilated, look_up
from mpflow.scans.resample import widths_along

Motion = np.ndarray  # 4 × 4, from positions in the scan to positions in the guide, in mm
# These were chosen by trial.
_SIDE_MM, _REACH = 16, (2, 4)  # a patch's side, and the fewest and most voxels from centre to edge
_CANDIDATES, _MOST = 12_000, 600  # the patches that are drawn, and the most that are kept
_FEWEST = 3  # independent patches, below which nothing can be said
_RIM = 0.8  # patch widths by which the patches reach beyond the region of their centres
_FLAT = 0.015  # a patch whose RMS detail is this share of bright tissue counts half


def trends(shape: tuple[int, ...], degree: int) -> np.ndarray:
    """An orthonormal basis of the polynomials over a patch, as columns."""
    x, y = np.indices(shape).reshape(2, -1)
    terms = [x**i * y**j for i in range(degree + 1) for j in range(degree + 1 - i)]
    return np.linalg.qr(np.stack(terms, 1))[0].astype(np.float32)


def detail(values: np.ndarray, degree: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Each patch minus its polynomial trend, as a row of unit norm, and the norm that it had."""
    basis, flat = trends(values.shape[1:], degree), values.reshape(len(values), -1)
    rest = flat - flat @ basis @ basis.T
    norm = np.linalg.norm(rest, axis=1) + 1e-4
    return rest / norm[:, None], norm


@attrs.frozen(eq=False)
class Patches:
    """Square patches of the scan, in its sharpest plane, that lie well inside both heads."""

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
        """How much each patch counts, summing to 1. A flat one counts little, as it is noise."""
        weights = 1 / (1 + _FLAT**2 * self.values[0].size / detail(self.values)[1] ** 2)
        return weights / weights.sum()

    def fit(self, aux: PyramidLevel, motion: Motion) -> np.ndarray:
        """r² in each patch."""
        values = aux.sample(apply_affine(motion, self.points()))
        return (detail(values)[0] * detail(self.values)[0]).sum(1) ** 2

    def distance(self, motion: Motion, other: Motion) -> float:
        """The RMS gap in mm between where two motions take the patches."""
        return float(np.sqrt((apply_affine(motion - other, self.centres) ** 2).sum(1).mean()))


def choose_patches(scan: PyramidLevel, aux: PyramidLevel, motion: Motion) -> Patches | None:
    """None where the two share too little tissue to be compared."""
    image, shape = scan.image, np.array(scan.tissue.shape)
    shared = np.minimum(shape * image.spacing, widths_along(aux.edges, image.affine))
    normal = np.argmin(shared / scan.resolution**2)
    plane = np.arange(3) != normal
    reach = np.round(_SIDE_MM / 2 / image.spacing).clip(*_REACH).astype(int) * plane
    offsets = np.indices(2 * reach + 1).reshape(3, -1).T - reach

    fits = np.zeros(shape, bool)
    clear = tuple(map(slice, reach, shape - reach))
    fits[clear] = ~dilated(~scan.interior, reach)[clear]
    flat = np.flatnonzero(fits)
    # A regular stride could pick the same column in every row. The fixed seed makes runs repeat.
    drawn = np.random.default_rng(0).choice(flat, min(len(flat), _CANDIDATES), replace=False)
    centres = np.stack(np.unravel_index(drawn, shape), 1)
    corners = centres[:, None] + offsets[(np.abs(offsets) == reach).all(1)]
    inside = look_up(aux.interior, aux.indices(apply_affine(motion @ image.affine, corners)))
    centres = centres[inside.all(1)]

    # Count the patches that would not overlap. Layers closer than the resolution count as one.
    hop, layers = np.maximum(scan.resolution / image.spacing, 1), len(np.unique(centres[:, normal]))
    across = np.sqrt(len(centres) * len(flat) / max(len(drawn) * layers, 1) / len(offsets)) + _RIM
    if (independent := across**2 * max(layers / hop[normal], 1)) < _FEWEST:
        return None
    centres = centres[:_MOST]
    values = look_up(image.data, centres[:, None] + offsets).reshape(-1, *(2 * reach + 1)[plane])
    centres_mm, sides = apply_affine(image.affine, centres), image.affine[:3, :3].T[plane]
    independent = float(min(independent, len(centres)))
    return Patches(values, centres_mm, sides, np.round(hop[plane]).astype(int), independent)
