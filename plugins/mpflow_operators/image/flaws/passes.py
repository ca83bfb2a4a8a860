"""Interleaved passes that differ in gain or position: finding them, and bringing them together."""

import numpy as np

from mpflow_operators.image.flaws.comparison import ACROSS, DOWN, GAIN, RIGHT, TURN, Comparison, Fit

_PASSES = 2, 3
# The least difference between passes that is worth correcting, for each kind of change: 1% of
# gain, 0.2 mm, 0.2 degrees, and a tenth of the slice spacing. Less costs hardly anything.
_LEAST = np.array([0.01, 0.2, 0.2, np.radians(0.2), 0.1])
_SURE = 6.0  # standard errors, to call a scan flawed; small clean blocks of brains reach 5.6
_LIKELY = 3.0  # standard errors, to correct another kind of change in a scan that is flawed
_ITERATIONS = 20  # at most
_SETTLED = 0.05  # of the least difference
_FURTHEST = 0.5  # slice spacings; further than this, slices would change places


def undo(slices: np.ndarray, pixel: np.ndarray, changes: np.ndarray, order: int) -> np.ndarray:
    """The slices without their passes' gains and in-plane motion, by splines of this order."""
    from scipy.ndimage import affine_transform

    result, centre = np.empty_like(slices), (np.array(slices.shape[1:]) - 1) / 2
    gains = np.exp(changes[:, GAIN])
    for at, image in enumerate(slices):
        change = changes[at % len(changes)]
        if change[[DOWN, RIGHT, TURN]].any():
            cos, sin = np.cos(change[TURN]), np.sin(change[TURN])
            turn = np.array([[cos, -sin], [sin, cos]]) * pixel / pixel[:, None]
            shift = centre - turn @ centre + change[[DOWN, RIGHT]] / pixel
            masked = image == 0
            image = affine_transform(image, turn, shift, order=order, mode="nearest")
            if order > 1 and masked.any():  # a spline rings into a background that was removed
                image *= affine_transform(1.0 - masked, turn, shift, order=1, mode="nearest") > 0
        result[at] = image * (gains.mean() / gains[at % len(changes)])
    return result


def _certainty(fit: Fit | None, least: np.ndarray = _LEAST) -> np.ndarray:
    """For each kind of change, in standard errors. It is 0 where the change is too small."""
    if fit is None:
        return np.zeros_like(_LEAST)
    scores = (np.abs(fit.changes) / (fit.errors + 1e-6 * _LEAST)).max(0)
    return scores * (np.ptp(fit.changes, axis=0) >= least)


def _refined(blurred: np.ndarray, pixel: np.ndarray, usable: np.ndarray, fit: Fit) -> Fit:
    """Gauss-Newton steps, as the first fit holds only for motion of less than a pixel."""
    for _ in range(_ITERATIONS):
        aligned = undo(blurred, pixel, fit.changes, order=1)
        step = Comparison.of(aligned, pixel, usable).fit(len(fit.changes))
        if step is None:
            break
        changes = fit.changes + step.changes
        changes[:, ACROSS] = step.changes[:, ACROSS]  # which is measured anew, as it is not undone
        settled = (np.abs(changes - fit.changes) < _SETTLED * _LEAST).all()
        fit = Fit(changes, step.errors)
        if settled:
            break
    return fit


def find_changes(blurred: np.ndarray, pixel: np.ndarray, usable: np.ndarray) -> np.ndarray | None:
    """The table of changes from midway to each pass, or None if the passes agree."""
    comparison = Comparison.of(blurred, pixel, usable)
    fit = max((comparison.fit(passes) for passes in _PASSES), key=lambda f: _certainty(f).max())
    at_first = _certainty(fit).max()
    if fit is None or at_first < _LIKELY:
        return None
    fit = _refined(blurred, pixel, usable, fit)
    # The first fit understates large motion, and the last one overstates a chance likeness.
    if np.sqrt(at_first * _certainty(fit).max()) < _SURE:
        return None
    changes = fit.changes * (_certainty(fit, _LEAST / 2) >= _LIKELY)
    changes[:, ACROSS] = changes[:, ACROSS].clip(-_FURTHEST, _FURTHEST)
    return changes
