"""Matrices that interpolate between slices, or acquire thick ones. Positions count slices."""

from collections.abc import Callable

import numpy as np

Weighing = Callable[[np.ndarray, int], tuple[slice, np.ndarray]]

_LEAST_FILL = 0.75  # of the distance between slices; clinical gaps are up to about a quarter


def _cubic(distances: np.ndarray) -> np.ndarray:
    """Catmull-Rom weights, with rows that sum to 1."""
    d = np.abs(distances).clip(max=2)
    weights = np.where(d < 1, (1.5 * d - 2.5) * d**2 + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2)
    return weights / weights.sum(1, keepdims=True)


def interpolation(positions: np.ndarray, count: int) -> tuple[slice, np.ndarray]:
    """Which of `count` slices are needed at these positions, and a row of weights for each."""
    first, last = max(int(positions.min()) - 1, 0), min(int(positions.max()) + 3, count)
    return slice(first, last), _cubic(positions[:, None] - np.arange(first, last))


def thick_slices(step: float, rng: np.random.Generator) -> Weighing:
    """As `interpolation`, but through slices `step` apart with a box or a Gaussian profile."""
    step = max(step, 1)
    width = max(step * rng.uniform(_LEAST_FILL, 1), 1)
    phase, box = rng.random(), rng.random() < 0.5

    def weigh(positions: np.ndarray, count: int) -> tuple[slice, np.ndarray]:
        low, high = positions.min() - (1 + phase) * step, positions.max() + 2 * step
        centres = np.arange(low, high, step)
        first, last = max(int(low - step), 0), min(int(high + step) + 1, count)
        distances = np.abs(centres.clip(0, count - 1)[:, None] - np.arange(first, last))
        if box:
            profiles = (width / 2 + 0.5 - distances).clip(0, 1)
        else:  # Far tails are cut, because denormal numbers are slow to multiply.
            profiles = 2 ** -((2 * distances / width).clip(max=4) ** 2) * (distances < 2 * width)
        profiles /= profiles.sum(1, keepdims=True)
        return slice(first, last), _cubic((positions[:, None] - centres) / step) @ profiles

    return weigh
