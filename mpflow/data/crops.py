"""Random training crops: a slice with its neighbours, and the same of another contrast."""

from collections.abc import Sequence

import attrs
import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from mpflow.data import augment
from mpflow.data.heads import SHARP_MM, TrainingScan
from mpflow.numerics.random import add_rician_noise, draw_seed
from mpflow.protocols import NEIGHBOURS
from mpflow.scans.contrasts import ANY

_PLANES_POWER = 0.6  # A scan that is sharp in three planes is drawn about twice as often.


@attrs.frozen
class Variation:
    """How often each thing happens to a crop, from 0 to 1."""

    no_aux: float = 0.15
    any_contrast: float = 0.06
    """Each of the pair is blended with a third contrast, and labelled "any"."""
    other_plane: float = 0.4
    """A sagittal or coronal slice, from a scan that is sharp there."""
    other_voxel: float = 0.12
    """Pixels of 0.5 to 1.2 mm."""
    distant_neighbours: float = 0.12
    """Neighbouring slices 2 to 5 mm away."""
    missing_neighbours: float = 0.3
    lesions: float = 0.1
    """Spots in the target only; half as often, in the aux only."""
    misaligned: float = 0.12
    """The aux is off by about half a millimetre."""
    thick_aux: float = 0.08
    noisy_aux: float = 0.12
    partial_aux: float = 0.04


@attrs.frozen(eq=False)
class Crops:
    """Stacks are (crops, 2·NEIGHBOURS + 1, rows, cols)."""

    target: Tensor
    aux: Tensor
    coverage: Tensor  # (crops, rows, cols)
    sources: Tensor  # (crops, 2·NEIGHBOURS + 1): the place in its stack that each slice repeats
    contrasts: list[tuple[str, str]]


def numpy_rng(generator: Generator) -> np.random.Generator:
    """Single numbers are far cheaper to draw with NumPy."""
    return np.random.default_rng(draw_seed(generator))


def _window(centre: int, size: int, extent: int, rng: np.random.Generator) -> int:
    """Where a window starts: about `centre` and inside the head, or around a smaller head."""
    if size >= extent:
        return int(rng.integers(extent - size, 1))
    return int(np.clip(centre - size // 2, 0, extent - size))


def _slice_weights(offsets: np.ndarray, centre: int, count: int) -> tuple[slice, Tensor]:
    """Catmull-Rom interpolation at these offsets, as stored slices may be too far apart."""
    positions = (centre + offsets).clip(0, count - 1)
    first, last = max(int(positions.min()) - 1, 0), min(int(positions.max()) + 3, count)
    d = np.abs(positions[:, None] - np.arange(first, last)).clip(max=2)
    weights = np.where(d < 1, (1.5 * d - 2.5) * d**2 + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2)
    return slice(first, last), torch.tensor(weights / weights.sum(1, keepdims=True)).float()


class CropSource:
    """Draws crops from scans. Weights say how often, relative to 1, each thing is drawn."""

    def __init__(
        self,
        scans: Sequence[TrainingScan],
        variation: Variation,
        target_weights: dict[str, float] | None = None,
        aux_weights: dict[str, float] | None = None,
        folder_weights: Sequence[float] = (),
    ) -> None:
        self.scans, self.variation, self.aux_weights = scans, variation, aux_weights or {}
        by_contrast, by_folder = target_weights or {}, dict(enumerate(folder_weights))
        weights = np.array([len(scan.normals) ** _PLANES_POWER for scan in scans])
        weights *= [by_contrast.get(s.contrast, 1) * by_folder.get(s.folder, 1) for s in scans]
        self.chances = weights / weights.sum()

    def _choose(self, rng: np.random.Generator, upright: bool) -> tuple[TrainingScan, list[int]]:
        """A scan, and its axes as (slices, rows, cols)."""
        solid = self.chances * [len(scan.normals) == 3 for scan in self.scans]
        if upright and solid.any():
            scan = self.scans[rng.choice(len(solid), p=solid / solid.sum())]
            return scan, [*map(int, rng.permutation(2)), 2]
        scan = self.scans[rng.choice(len(self.scans), p=self.chances)]
        tilted = len(scan.normals) > 1 and rng.random() < self.variation.other_plane
        normal = int(rng.choice(scan.normals[:-1])) if tilted else scan.normals[-1]
        return scan, [normal, *map(int, rng.permutation([a for a in range(3) if a != normal]))]

    def draw(
        self, count: int, shape: tuple[int, int], generator: Generator, upright: float = 0.0
    ) -> Crops:
        """`upright` is the share of crops whose columns are made to run from foot to head."""
        rng = numpy_rng(generator)
        chosen = [self._choose(rng, rng.random() < upright) for _ in range(count)]
        *tensors, contrasts = zip(*(self._one(*c, shape, rng) for c in chosen), strict=True)
        target, aux, coverage, sources = (torch.stack(t).to(generator.device) for t in tensors)
        return Crops(target, aux, coverage, sources, list(contrasts))

    def _cut(
        self, scan: TrainingScan, order: list[int], shape: tuple[int, int], rng: np.random.Generator
    ) -> dict[str, Tensor]:
        """The same stack from every contrast."""
        spacing, point = np.take(scan.spacing, order), rng.choice(scan.tissue)[order]
        extent = np.take(scan.volume.shape, order)

        pixel, sizes = spacing[1:], shape
        if rng.random() < self.variation.other_voxel:
            side = rng.uniform(0.5, 1.2)
            pixel = np.array([side, rng.choice([side, 1.0])])  # thick axes are refined to 1 mm
            sizes = tuple(np.round(shape * pixel / spacing[1:]).astype(int))
        gap = 1.0 if spacing[0] > SHARP_MM else spacing[0]
        if rng.random() < self.variation.distant_neighbours:
            gap = max(round(rng.uniform(2, 5) / spacing[0]), 1) * spacing[0]
        offsets = np.arange(-NEIGHBOURS, NEIGHBOURS + 1) * rng.choice([-1, 1]) * gap / spacing[0]
        centre = min(point[0] + rng.integers(2), extent[0] - 1)
        slab, weights = _slice_weights(offsets, centre, extent[0])

        top, left = (_window(point[a], sizes[a - 1], extent[a], rng) for a in (1, 2))
        margins = (-left, left + sizes[1] - extent[2], -top, top + sizes[0] - extent[1])
        mirrored = [axis for axis in (1, 2) if rng.random() < 0.5]

        def cut(volume: Tensor) -> Tensor:
            window = pad(volume.permute(order)[slab], margins).float()  # negative margins crop
            stack = torch.tensordot(weights, window, 1).clamp(min=0).flip(mirrored)
            return stack if sizes == shape else augment.resize(stack, shape)

        return {name: cut(v) for name, v in ({scan.contrast: scan.volume} | scan.others).items()}

    def _one(
        self, scan: TrainingScan, order: list[int], shape: tuple[int, int], rng: np.random.Generator
    ) -> tuple[Tensor, Tensor, Tensor, Tensor, tuple[str, str]]:
        def happens(chance: float) -> bool:
            return rng.random() < chance

        vary, stacks = self.variation, self._cut(scan, order, shape, rng)
        partners = list(scan.others) or [scan.contrast]
        odds = np.array([self.aux_weights.get(name, 1.0) for name in partners])
        names = [scan.contrast, partners[rng.choice(len(partners), p=odds / odds.sum())]]
        third = [stack for name, stack in stacks.items() if name not in names]
        pair = [stacks[name] for name in names]
        unnamed = happens(vary.any_contrast)  # both, as when a user gives no contrast at all
        for index in range(2):
            if unnamed or happens(vary.any_contrast / 3):
                names[index] = ANY
                if third and happens(0.4):
                    pair[index] = torch.lerp(pair[index], third[0], rng.uniform(0, 0.6))
        target, aux = (augment.shade(stack, rng) for stack in pair)

        if happens(vary.lesions):
            target = augment.add_lesions(target, rng)
        if happens(vary.lesions / 2):
            aux = augment.add_lesions(aux, rng)
        if happens(vary.misaligned):
            aux = augment.shift(aux, rng, 0.4)
        if happens(vary.noisy_aux):
            noise = torch.Generator().manual_seed(int(rng.integers(2**62)))
            aux = add_rician_noise(aux, rng.uniform(0, 0.05), noise)
        if happens(vary.thick_aux):
            aux = augment.thicken(aux, rng, (2, 5.5))
        if happens(vary.partial_aux):
            coverage = augment.partial_coverage(aux, rng)
        else:
            coverage = torch.full(shape, float(bool(scan.others) and not happens(vary.no_aux)))

        sources = torch.arange(2 * NEIGHBOURS + 1)
        if happens(vary.missing_neighbours):
            reach = [int(rng.integers(NEIGHBOURS)), NEIGHBOURS * happens(0.85)]
            below, above = rng.permutation(reach)
            sources = sources.clamp(NEIGHBOURS - below, NEIGHBOURS + above)
        return target, aux[sources] * coverage, coverage, sources, (names[0], names[1])
