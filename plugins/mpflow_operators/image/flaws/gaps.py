"""From slices that are missing or displaced, to evenly spaced ones."""

import numpy as np

_SMOOTHING = 0.01  # enough to bridge a gap, and to keep slices that nearly coincide from ringing
_REACH = 2  # slices; further than this from any measured one, nothing is made up


def even_spacing(usable: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The square matrix that interpolates every slice at its own place from the usable ones."""
    from scipy.interpolate import CubicSpline

    places, identity = np.arange(len(usable)), np.eye(len(usable))
    measured = (places + offsets).clip(0, places[-1])
    sampling = CubicSpline(places, identity)(measured) * usable[:, None]
    far = np.abs(places[:, None] - places[usable]).min(1) > _REACH
    steps = np.diff(identity, axis=0)
    normal = sampling.T @ sampling + _SMOOTHING * steps.T @ steps + np.diag(far)
    matrix = np.linalg.solve(normal, sampling.T)
    return np.where(np.abs(matrix) < 1e-9, 0, matrix)  # denormal floats are slow
