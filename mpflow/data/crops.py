"""Random training crops: a slice with its neighbours, and the same of another contrast."""

from collections.abc import Sequence

import attrs
import numpy as np
import torch
from torch import Generator, Tensor

from mpflow.data import augment, marks, slices
from mpflow.data.bids import label_of
from mpflow.data.training_scan import SHARP_MM, TrainingScan
from mpflow.data.variation import Variation
from mpflow.data.window import Window
from mpflow.numerics.random import draw_seed
from mpflow.protocols import NEIGHBOURS
from mpflow.scans.contrasts import ANY

__all__ = ["CropSource", "Crops", "Variation", "numpy_rng"]

_PLANES_POWER = 0.6  # A scan that is sharp in three planes is drawn about twice as often.
_SLICES_MM = (2, 7)  # the distances between slices in clinical stacks
_THICK_AXES = (0.3, 0.15, 0.55)  # A crop's columns most often run across the thick slices.


@attrs.frozen(eq=False)
class Crops:
    """Stacks are (crops, 2·NEIGHBOURS + 1, rows, cols)."""

    target: Tensor
    aux: Tensor
    coverage: Tensor  # (crops, rows, cols)
    sources: Tensor  # (crops, 2·NEIGHBOURS + 1): the place in its stack that each slice repeats
    contrasts: list[tuple[str, str]]
    marked: Tensor  # (crops, rows, cols): from 0 to 1, in or beside a mark in the middle slice


def numpy_rng(generator: Generator) -> np.random.Generator:
    """Single numbers are far cheaper to draw with NumPy."""
    return np.random.default_rng(draw_seed(generator))


def _start(centre: int, size: int, extent: int, rng: np.random.Generator) -> int:
    """Where a window starts: about `centre` and inside the head, or around a smaller head."""
    if size >= extent:
        return int(rng.integers(extent - size, 1))
    return int(np.clip(centre - size // 2, 0, extent - size))


def _optional(chance: float, rng: np.random.Generator) -> bool:
    """What is switched off draws no number, so a run without it keeps its batches."""
    return chance > 0 and rng.random() < chance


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
        target, aux, coverage, sources, marked = (
            torch.stack(each).to(generator.device) for each in tensors
        )
        return Crops(target, aux, coverage, sources, list(contrasts), marked)

    def _window(
        self, scan: TrainingScan, order: list[int], shape: tuple[int, int], rng: np.random.Generator
    ) -> Window:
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
        corner = np.array([_start(point[a], sizes[a - 1], extent[a], rng) for a in (1, 2)])
        flipped = frozenset(axis for axis in (1, 2) if rng.random() < 0.5)
        return Window(order, extent, spacing, centre + offsets, corner, sizes, flipped, shape)

    def _pair(
        self, scan: TrainingScan, normal: int, rng: np.random.Generator
    ) -> tuple[list[str], list[list[Tensor]], list[float]]:
        """For the target and the guide: a label, one or two volumes, and the second's share."""
        partners = list(scan.others) or [scan.contrast]
        if _optional(self.variation.sharp_aux, rng):
            partners = [p for p in partners if normal in scan.other_normals.get(p, ())] or partners
        odds = np.array([self.aux_weights.get(name, 1.0) for name in partners])
        names = [scan.contrast, partners[rng.choice(len(partners), p=odds / odds.sum())]]
        volumes = {scan.contrast: scan.volume} | scan.others
        third = [volume for name, volume in volumes.items() if name not in names]
        parts, shares = [[volumes[name]] for name in names], [0.0, 0.0]
        chance = self.variation.any_contrast
        unnamed = rng.random() < chance  # both, as when a user gives no contrast at all
        for index in range(2):
            if unnamed or rng.random() < chance / 3:
                names[index] = ANY
                if third and rng.random() < 0.4:
                    parts[index].append(third[0])
                    shares[index] = rng.uniform(0, 0.6)
        return [label_of(name) for name in names], parts, shares

    def _one(
        self, scan: TrainingScan, order: list[int], shape: tuple[int, int], rng: np.random.Generator
    ) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, tuple[str, str]]:
        def happens(chance: float) -> bool:
            return rng.random() < chance

        vary, window = self.variation, self._window(scan, order, shape, rng)
        names, parts, shares = self._pair(scan, order[0], rng)
        aux_window, voxel = window, window.voxel
        if _optional(vary.wrong_aux, rng):
            aux_window = window.mirrored() if happens(0.5) else window.displaced(rng)
        thick_axis = None
        weigh: slices.Weighing = slices.interpolation
        if _optional(vary.sliced_aux, rng):
            thick_axis = int(rng.choice(3, p=_THICK_AXES))
            unit = voxel[thick_axis] if thick_axis else window.spacing[0]
            weigh = slices.thick_slices(rng.uniform(*_SLICES_MM) / unit, rng)
        across = weigh if thick_axis == 0 else slices.interpolation
        cuts = [window.cut(v) for v in parts[0]], [aux_window.cut(v, across) for v in parts[1]]
        target, aux = (
            augment.shade(torch.lerp(stacks[0], stacks[-1], share), rng)
            for stacks, share in zip(cuts, shares, strict=True)
        )

        if happens(vary.lesions):
            target = augment.add_lesions(target, rng)
        if happens(vary.lesions / 2):
            aux = augment.add_lesions(aux, rng)
        marked = aux_marked = torch.zeros(shape)
        if _optional(vary.marks, rng):
            target, marked = marks.add_marks(target, voxel, marks.LESIONS, rng)
        # Marks would be sharper than a guide that is already thick across the slices.
        if thick_axis != 0 and _optional(vary.aux_marks, rng):
            aux, aux_marked = marks.add_marks(aux, voxel, marks.VESSELS, rng)
        if happens(vary.misaligned):
            aux = augment.shift(aux, rng, 0.4)
        if happens(vary.noisy_aux):
            aux = augment.add_noise(aux, rng, vary.aux_noise)
        if thick_axis:
            aux = augment.reslice(aux, thick_axis, weigh)
        if happens(vary.thick_aux) and thick_axis is None:
            aux = augment.thicken(aux, rng, (2, 5.5))
        if happens(vary.partial_aux):
            coverage = augment.partial_coverage(aux, rng) * bool(scan.others)
        else:
            coverage = torch.full(shape, float(bool(scan.others) and not happens(vary.no_aux)))

        sources = torch.arange(2 * NEIGHBOURS + 1)
        if happens(vary.missing_neighbours):
            reach = [int(rng.integers(NEIGHBOURS)), NEIGHBOURS * happens(0.85)]
            below, above = rng.permutation(reach)
            sources = sources.clamp(NEIGHBOURS - below, NEIGHBOURS + above)
        marked = torch.maximum(marked, aux_marked * coverage)
        return target, aux[sources] * coverage, coverage, sources, marked, (names[0], names[1])
