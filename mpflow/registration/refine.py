"""The last few millimetres of a registration, and whether they were worth it."""

import numpy as np
from nibabel.affines import apply_affine, from_matvec

from mpflow.registration.metric import Patches, detail, trends
from mpflow.registration.pyramid import PyramidLevel

_STEPS = 12  # at most
_SETTLED_MM = 0.04  # a shorter step ends the refinement
_CLEAR = 4  # standard errors


def _step(
    patches: Patches, aux: PyramidLevel, motion: np.ndarray, freedom: np.ndarray
) -> np.ndarray:
    """Gauss-Newton on Σ −log(1.2 − r²): mutual information, if each patch were Gaussian."""
    points = apply_affine(motion, patches.points())
    centre = apply_affine(motion, patches.centres.mean(0))
    values, gradients = aux.sample(points), aux.gradient(points)
    (moving, norm), (fixed, _) = detail(values), detail(patches.values)
    levers = (points - centre).astype(np.float32)
    change = np.concatenate([np.cross(levers, gradients), gradients], -1).reshape(*fixed.shape, 6)
    # A patch's trend and brightness are free, so a change along those is no change.
    ramps = trends(values.shape[1:], 1)
    change -= ramps @ (ramps.T @ change)
    change -= moving[..., None] * (moving[:, None] @ change)
    r = (moving * fixed).sum(1)
    weights = np.sqrt(patches.weights / (1.2 - r**2))
    jacobian = (change * (weights * r / norm)[:, None, None]).reshape(-1, 6) @ freedom
    pull = jacobian.T @ (weights[:, None] * fixed).ravel()
    move = freedom @ np.linalg.lstsq(jacobian.T @ jacobian, pull, 1e-9)[0]
    half = np.cross(np.eye(3), move[:3] / 2)
    turn = np.linalg.solve(np.eye(3) - half, np.eye(3) + half)  # Cayley's exact rotation
    return from_matvec(turn, centre - turn @ centre + move[3:]) @ motion


def refine(
    patches: Patches, aux: PyramidLevel, motion: np.ndarray, plane: np.ndarray | None
) -> tuple[np.ndarray, bool]:
    """The best motion near this one, and whether the steps came to rest.

    `plane` confines it: orthonormal columns, of which the last is the normal.
    """
    freedom = np.eye(6) if plane is None else np.kron(np.eye(2), plane)[:, 2:5]
    for _ in range(_STEPS):
        before, motion = motion, _step(patches, aux, motion, freedom)
        if patches.distance(motion, before) < _SETTLED_MM:
            return motion, True
    return motion, False


def clearly_better(
    patches: Patches, aux: PyramidLevel, motion: np.ndarray, rival: np.ndarray
) -> bool:
    """Some gain is certain, since the motion was fitted to these patches."""
    gains, weights = patches.fit(aux, motion) - patches.fit(aux, rival), patches.weights
    mean = weights @ gains
    error = np.sqrt(weights @ (gains - mean) ** 2 / patches.independent)
    return bool(mean > (_CLEAR + 10 / patches.independent) * error)  # few patches: heavy tails
