"""Slices that each state their position, as one volume."""

import numpy as np
from numpy.typing import ArrayLike

from mpflow.errors import MpflowError

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_SAME_PLACE = 0.01  # mm
_UNEVEN = 0.05  # of a step; headers round positions


def stack(points: ArrayLike, normal: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The order of two or more slices along the normal, and the step from one to the next."""
    order = np.argsort(np.dot(points, normal), kind="stable")
    positions = np.asarray(points)[order]
    gaps = np.diff(positions @ normal)
    if repeated := int((gaps < _SAME_PLACE).sum()):
        raise MpflowError(
            f"{name}: {repeated} of its {len(order)} slices repeat another's position; "
            "it holds duplicates or several volumes, so keep only one"
        )
    step = (positions[-1] - positions[0]) / len(gaps)
    astray = positions - positions[0] - np.outer(np.arange(len(order)), step)
    if np.abs(astray).max() > _UNEVEN * np.linalg.norm(step):
        if gaps.max() < 1.5 * gaps.min():
            raise MpflowError(f"{name}: its slices are not evenly spaced along one line")
        raise MpflowError(
            f"{name}: a slice is missing after slice {gaps.argmax() + 1} of {len(order)}, where "
            f"the next lies {gaps.max():.3g} mm on instead of {gaps.min():.3g} mm"
        )
    return order, step
