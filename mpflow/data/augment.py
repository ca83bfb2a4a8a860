"""Ways in which real scans differ from the training set. Stacks are (neighbours, rows, cols)."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate

from mpflow.data.slices import Weighing
from mpflow.numerics.random import add_rician_noise

USUAL_NOISE = 0.05  # of bright tissue; few clinical scans have more


def log_uniform(rng: np.random.Generator, ends: tuple[float, float]) -> float:
    return float(ends[0] * (ends[1] / ends[0]) ** rng.random())


def _grid(stack: Tensor) -> tuple[Tensor, Tensor]:
    rows, cols = stack.shape[-2:]
    return torch.arange(rows)[:, None] + 0.5 - rows / 2, torch.arange(cols) + 0.5 - cols / 2


def resize(stack: Tensor, shape: tuple[int, ...]) -> Tensor:
    shrinks = any(new < old for new, old in zip(shape, stack.shape[1:], strict=True))
    return interpolate(stack[None], shape, mode="bicubic", antialias=shrinks)[0].clamp(min=0)


def shade(stack: Tensor, rng: np.random.Generator) -> Tensor:
    """Another scanner: a gamma, a bias field, and an error in the estimated scale."""
    rows, cols = _grid(stack)
    gamma, scale, down, across = rng.normal([0, 0.05, 0, 0], [0.1, 0.15, 1e-3, 1e-3])
    return stack ** np.exp(gamma) * torch.exp(scale + down * rows + across * cols)


def add_lesions(stack: Tensor, rng: np.random.Generator) -> Tensor:
    """Spots that the other contrast does not show."""
    rows, cols = _grid(stack)
    depth = torch.arange(len(stack))[:, None, None] - len(stack) // 2
    for _ in range(rng.integers(1, 4)):
        down, across = rng.uniform(-0.4, 0.4, 2) * stack.shape[1:]
        radius, (squash, height) = rng.uniform(1.5, 6), rng.uniform([0.7, 0], [1.4, 1])
        squares = ((rows - down) * squash) ** 2 + (cols - across) ** 2 + (depth * height) ** 2
        spot = torch.sigmoid((radius - squares.sqrt()) * rng.uniform(1.5, 5))
        stack = (stack + rng.uniform(-0.35, 0.45) * spot * (stack > 0.1)).clamp(min=0)
    return stack


def shift(stack: Tensor, rng: np.random.Generator, pixels: float) -> Tensor:
    """What registration leaves over."""
    rows, cols = _grid(stack)
    down, across = rng.normal(0, pixels, 2)
    grid = (2 * (cols + across) / stack.shape[2], 2 * (rows + down) / stack.shape[1])
    points = torch.stack(torch.broadcast_tensors(*grid), -1)[None]
    return grid_sample(stack[None], points, "bicubic", "border", align_corners=False)[0]


def thicken(stack: Tensor, rng: np.random.Generator, factors: tuple[float, float]) -> Tensor:
    """As if acquired in thick slices and interpolated, most often across the columns."""
    coarse, axis = list(stack.shape[1:]), int(rng.random() < 0.8)
    coarse[axis] = max(round(coarse[axis] / rng.uniform(*factors)), 1)
    return resize(resize(stack, tuple(coarse)), stack.shape[1:])


def reslice(stack: Tensor, axis: int, weigh: Weighing) -> Tensor:
    """The stack after `weigh` has acted along its rows (axis 1) or its columns (axis 2)."""
    _, weights = weigh(np.arange(stack.shape[axis]), stack.shape[axis])
    matrix = torch.from_numpy(weights).float()
    return (matrix @ stack if axis == 1 else stack @ matrix.T).clamp(min=0)


def add_noise(stack: Tensor, rng: np.random.Generator, most: float) -> Tensor:
    """Rician noise. Its level is uniform if `most` is usual; if it is more, low levels prevail."""
    generator, rank = torch.Generator().manual_seed(int(rng.integers(2**62))), rng.random()
    level = rank * min(most, USUAL_NOISE) * max(most / USUAL_NOISE, 1) ** rank
    return add_rician_noise(stack, level, generator)


def partial_coverage(stack: Tensor, rng: np.random.Generator) -> Tensor:
    """A half plane, where the aux's field of view ends."""
    (rows, cols), angle = _grid(stack), rng.uniform(0, 2 * np.pi)
    return (rows * np.cos(angle) + cols * np.sin(angle) > rng.uniform(-20, 10)).float()
