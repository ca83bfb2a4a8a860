"""Small spots and rods that one contrast shows and the other does not."""

import attrs
import numpy as np
import torch
from torch import Tensor

from mpflow.data.augment import log_uniform

_MOST = 12  # marks in one crop
_TISSUE = 0.08  # of bright tissue; marks lie in brighter voxels, and so never in air
_SPOT_MM = (1.5, 8)  # diameters, from about one voxel to more than a thick slice
_EDGE_MM = (0.8, 1.8)  # from partial volume alone to a soft rim
_BESIDE_MM = 1.5  # the rim that counts as marked, where a mark's blur would fall


@attrs.frozen
class Kind:
    """Ranges are drawn evenly on a log scale. Contrasts are shares of bright tissue."""

    rods: float  # the share of marks that are rods
    rod_mm: tuple[float, float]  # diameter
    length_mm: tuple[float, float]
    bright: tuple[float, float]
    dark: tuple[float, float]


LESIONS = Kind(0.25, (1.5, 4), (3, 12), bright=(0.07, 0.7), dark=(0.07, 0.5))
# After contrast agent, a vessel may be twice as bright as any tissue.
VESSELS = Kind(0.5, (1, 4), (6, 40), bright=(0.15, 1.3), dark=(0.15, 0.8))


def _half_axis(length: float, rng: np.random.Generator) -> np.ndarray:
    """Half of the rods lie nearly in the slice, where they are seen at full length."""
    direction = rng.normal(size=3) * [0.1 if rng.random() < 0.5 else 1, 1, 1]
    return direction * (length / 2 / np.linalg.norm(direction))


def _distances(
    shape: tuple[int, ...], voxel: np.ndarray, centre: np.ndarray, half: np.ndarray, reach: float
) -> tuple[tuple[slice, ...], np.ndarray]:
    """A box of all the slices about the segment `centre` ± `half`, and the mm from it there."""
    low = ((centre - np.abs(half) - reach) / voxel).clip(0).astype(int)
    high = np.minimum((centre + np.abs(half) + reach) / voxel + 1, shape).astype(int)
    box = (slice(0, shape[0]), slice(low[1], high[1]), slice(low[2], high[2]))
    z, y, x = (np.arange(s.start, s.stop) * voxel[a] - centre[a] for a, s in enumerate(box))
    z, y = z[:, None, None], y[:, None]
    squares = z**2 + y**2 + x**2
    if length := half @ half:
        along = z * half[0] + y * half[1] + x * half[2]
        nearest = (along / length).clip(-1, 1)
        squares = np.abs(squares + nearest * (nearest * length - 2 * along))
    return box, np.sqrt(squares)


def add_marks(
    stack: Tensor, voxel: np.ndarray, kind: Kind, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """The stack with marks, and how far each pixel of its middle slice is in or beside one."""
    values, middle = stack.numpy().copy(), len(stack) // 2
    tissue, marked = (values / _TISSUE).clip(0, 1) ** 2, np.zeros(values.shape[1:], np.float32)
    sites = np.flatnonzero(values[middle] > _TISSUE)
    for site in rng.choice(sites, rng.integers(1, _MOST + 1)) if len(sites) else ():
        rod = rng.random() < kind.rods
        radius = log_uniform(rng, kind.rod_mm if rod else _SPOT_MM) / 2
        half = _half_axis(log_uniform(rng, kind.length_mm), rng) if rod else np.zeros(3)
        centre = (np.array([middle, *divmod(site, values.shape[2])]) + rng.random(3) - 0.5) * voxel
        centre[0] += rng.uniform(-radius, radius)
        reach = radius + 2 * _BESIDE_MM
        box, distances = _distances(values.shape, voxel, centre, half, reach)
        inside = (0.5 + (radius - distances) / rng.uniform(*_EDGE_MM)).clip(0, 1) * tissue[box]
        if rng.random() < 0.5:
            values[box] += inside * log_uniform(rng, kind.bright)
        else:
            values[box] -= inside * np.minimum(values[box], log_uniform(rng, kind.dark))
        beside = ((reach - distances[middle]) / _BESIDE_MM).clip(0, 1)
        marked[box[1:]] = np.maximum(marked[box[1:]], beside)
    return torch.from_numpy(values), torch.from_numpy(marked)
