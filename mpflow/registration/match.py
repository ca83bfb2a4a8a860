"""How surely two images show one head.

Any two heads have edges in common, so a high correlation tells little. But only images of one head
share their folds, which make a patch fit worse when it is shifted in any direction.
"""

import numpy as np
from nibabel.affines import apply_affine

from mpflow.registration.metric import Motion, Patches, detail
from mpflow.registration.pyramid import PyramidLevel

_COMPASS = np.array([(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j])
TREND_DEGREE = 3  # of the polynomial that is removed, as any two heads share it; chosen by trial
_POOL = 6  # patches that vote together: about as many as overlap in a 100 mm field of view


def _shifted_views(patches: Patches, aux: PyramidLevel, motion: Motion) -> list[np.ndarray]:
    """The guide under each patch: first in its place, then at 16 places around it."""
    margin, (rows, cols) = 2 * patches.hop, patches.values.shape[1:]
    around = aux.sample(apply_affine(motion, patches.points(margin)))
    places = np.array([(0, 0), *_COMPASS, *(2 * _COMPASS)]) * patches.hop + margin
    return [around[:, i : i + rows, j : j + cols] for i, j in places]


def _share_best_in_place(fits: np.ndarray, in_place: np.ndarray) -> float:
    energy = detail(in_place, TREND_DEGREE)[1] ** 2
    weights = energy / (energy + np.median(energy))
    return float(np.average(fits[0] > fits[1:].max(0), weights=weights))


def match(patches: Patches, aux: PyramidLevel, motion: Motion) -> float:
    """The share of patches that fit better in their place than in 16 places around it."""
    found, (own, _) = _shifted_views(patches, aux, motion), detail(patches.values, TREND_DEGREE)
    fits = np.array([(detail(values, TREND_DEGREE)[0] * own).sum(1) ** 2 for values in found])
    return _share_best_in_place(fits, found[0])


def _quadratic_fit(own: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The share of each patch's detail that a parabola in the other image's values explains."""
    centred = values - values.mean((1, 2), keepdims=True)
    terms = np.stack([detail(term, TREND_DEGREE)[0] for term in (centred, centred**2)], -1)
    return ((own[:, None] @ np.linalg.qr(terms)[0]) ** 2).sum((1, 2))


def pooled_match(patches: Patches, aux: PyramidLevel, motion: Motion) -> float:
    """Like `match`, for weak evidence. Neighbouring patches vote together, and one contrast may
    rise and then fall with the other, as FLAIR does with T1 from fluid to white matter."""
    found, (own, _) = _shifted_views(patches, aux, motion), detail(patches.values, TREND_DEGREE)
    fits = np.array([_quadratic_fit(own, values) for values in found])
    gaps = np.linalg.norm(patches.centres[:, None] - patches.centres, axis=2)
    return _share_best_in_place(fits[:, gaps.argsort(1)[:, :_POOL]].sum(2), found[0])
