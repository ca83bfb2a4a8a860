"""The last few millimetres of a registration, and whether they improve the fit."""

import numpy as np
from nibabel.affines import apply_affine, from_matvec

from mpflow.registration.metric import Motion, Patches, detail, trends
from mpflow.registration.pyramid import PyramidLevel

# These were chosen by trial.
_STEPS, _SETTLED_MM = 12, 0.04  # refinement ends after this many steps, or at a shorter one
_CEILING = 1.2  # c below; above 1, so that no patch with a perfect fit outweighs the rest
_CLEAR, _FEW_PATCHES = 4, 10  # a clear gain is 4 + 10/n standard errors, for n independent patches


def _step(patches: Patches, aux: PyramidLevel, motion: Motion, freedom: np.ndarray) -> Motion:
    """A Gauss-Newton step on Σ −log(c − r²), the mutual information of Gaussian patches."""
    points = apply_affine(motion, patches.points())
    centre = apply_affine(motion, patches.centres.mean(0))
    values, gradients = aux.sample(points), aux.gradient(points)
    (moving, norm), (fixed, _) = detail(values), detail(patches.values)
    levers = (points - centre).astype(np.float32)
    change = np.concatenate([np.cross(levers, gradients), gradients], -1).reshape(*fixed.shape, 6)
    # The correlation ignores a patch's trend and brightness, so changes in those are removed.
    ramps = trends(values.shape[1:], 1)
    change -= ramps @ (ramps.T @ change)
    change -= moving[..., None] * (moving[:, None] @ change)
    r = (moving * fixed).sum(1)
    weights = np.sqrt(patches.weights / (_CEILING - r**2))
    jacobian = (change * (weights * r / norm)[:, None, None]).reshape(-1, 6) @ freedom
    pull = jacobian.T @ (weights[:, None] * fixed).ravel()
    move = freedom @ np.linalg.lstsq(jacobian.T @ jacobian, pull, 1e-9)[0]
    half = np.cross(np.eye(3), move[:3] / 2)
    turn = np.linalg.solve(np.eye(3) - half, np.eye(3) + half)  # Cayley's exact rotation
    return from_matvec(turn, centre - turn @ centre + move[3:]) @ motion


def refine(
    patches: Patches, aux: PyramidLevel, motion: Motion, plane: np.ndarray | None
) -> tuple[Motion, bool]:
    """The best motion near this one, and whether the steps came to rest.

    `plane` confines it: orthonormal columns, of which the last is the normal.
    """
    freedom = np.eye(6) if plane is None else np.kron(np.eye(2), plane)[:, 2:5]
    for _ in range(_STEPS):
        before, motion = motion, _step(patches, aux, motion, freedom)
        if patches.distance(motion, before) < _SETTLED_MM:
            return motion, True
    return motion, False


def clearly_better(patches: Patches, aux: PyramidLevel, motion: Motion, rival: Motion) -> bool:
    """Whether the gain exceeds chance. A motion fitted to these patches always gains a little."""
    gains, weights = patches.fit(aux, motion) - patches.fit(aux, rival), patches.weights
    mean = weights @ gains
    error = np.sqrt(weights @ (gains - mean) ** 2 / patches.independent)
    return bool(mean > (_CLEAR + _FEW_PATCHES / patches.independent) * error)
