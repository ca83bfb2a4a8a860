"""A problem whose posterior is known: a white Gaussian prior, and a small matrix on each row."""

import attrs
import numpy as np
import pytest
import torch

from mpflow.protocols import Context, Estimate, Posterior
from mpflow.solver.planes import Plane, SliceOperator
from mpflow_operators.image.separable import Separable


@attrs.frozen(eq=False)
class Gaussian:
    """x ~ N(mean, spread²) and y = x·Aᵀ + noise, as NumPy arrays (slices, rows, cols)."""

    matrix: np.ndarray
    y: np.ndarray
    mean: float = 0.4
    spread: float = 0.3
    noise: float = 0.05

    def denoise(self, noisy, level, previous=None):
        kept = self.spread**2 / (self.spread**2 + level**2)
        return Estimate(self.mean + kept * (noisy - self.mean))

    def posterior(self, guidance=None, aux=None):
        operator = Separable.of({2: self.matrix}, torch.device("cpu"))
        view, y = SliceOperator(operator, Plane((0, 1, 2))), torch.tensor(self.y).float()
        first = view.interpolate(y)
        stack = (first * 0 if aux is None else aux)[:, None].expand(-1, 5, -1, -1)
        coverage = torch.full_like(first, aux is not None)
        gain = float(np.square(self.matrix.sum(1)).sum() / self.matrix.shape[1])
        context = Context("any", "any", stack, stack, stack, coverage, self.noise, gain)
        parts = self.denoise, guidance, view.prox, view.energy
        return Posterior(view, y, first, first, context, *parts)

    def moments(self):
        """The posterior's mean, and the covariance of each row."""
        a = self.matrix
        covariance = np.linalg.inv(a.T @ a / self.noise**2 + np.eye(a.shape[1]) / self.spread**2)
        return (self.y @ a / self.noise**2 + self.mean / self.spread**2) @ covariance, covariance


@pytest.fixture
def gaussian():
    """Three slices of 10 × 12, with every three columns measured as one. Each slice differs."""
    matrix = np.kron(np.eye(4), [[0.2, 0.5, 0.3]])
    brightness = np.array([0.5, 1.0, 2.0])[:, None, None]
    return Gaussian(matrix, brightness * np.random.default_rng(0).uniform(0.1, 0.7, (3, 10, 4)))


@pytest.fixture(autouse=True)
def as_the_solver_runs():
    with torch.no_grad():
        yield
