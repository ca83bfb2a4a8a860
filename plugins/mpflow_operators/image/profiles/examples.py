"""Coarse scans of known profile, made from sharp ones."""

from collections.abc import Iterator

import numpy as np
import torch

from mpflow.data.heads import TrainingScan
from mpflow.data.phantom import head_phantom
from mpflow.toolkit import image_noise, intensity_scale
from mpflow_operators.image.profiles.cues import WINDOW, profile_cues
from mpflow_operators.image.profiles.matrices import PROFILES, along, profile_matrix

Example = tuple[np.ndarray, np.ndarray, int]  # the two kinds of cue, and an index of `PROFILES`
_VOXELS = 500_000  # the most in a block; this and the ranges and chances below were chosen by trial
_SIZES_MM, _NOISES, _MASK_LEVELS = (1.6, 9), (0.003, 0.13), (0.02, 0.12)  # ranges to draw from
_AXIS_COUNTS, _EQUAL = (0.48, 0.44, 0.08), 0.7  # chances of 1, 2 or 3 coarse axes, and of one size
_NOISY, _MAGNITUDE, _MASKED = 0.85, 0.6, 0.25  # chances of each way of saving a scan


def phantom_scans(voxel: float, seed: int) -> Iterator[TrainingScan]:
    """Whole heads that are sharp in every plane, which public datasets seldom have."""
    rows, cols, slices = (round(size / voxel) for size in (176, 208, 160))
    head = head_phantom((rows, cols, slices), voxel, seed)
    tissue = np.argwhere(head.brain[::4, ::4, ::4]) * 4
    for contrast, image in head.images.items():
        volume = torch.from_numpy(image.data / intensity_scale(image.data)).half()
        yield TrainingScan("phantom", 0, contrast, volume, {}, (1, 1, 1), (0, 1, 2), tissue)


def _geometry(scan: TrainingScan, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The shape of a block of the scan, and of that block once it is coarse."""
    sharp = sorted({axis for normal in scan.normals for axis in range(3) if axis != normal})
    axes = rng.permutation(sharp)[: rng.choice([1, 2, 3], p=_AXIS_COUNTS)]
    least, most = np.log(_SIZES_MM)
    sizes = np.exp(rng.uniform(least, most, 1 if rng.random() < _EQUAL else len(axes)))
    whole, factors = np.array(scan.volume.shape), np.ones(3)
    factors[axes] = np.maximum(sizes / np.take(scan.spacing, axes), 1.5)
    shape = np.where(rng.random(3) < 0.5, whole, rng.uniform(0.25, 1, 3) * whole)
    shape = np.maximum(shape, WINDOW * factors + 1).clip(max=whole)
    if len(axes) < 3:  # a lone slice, a slab or a block
        thin = max(set(range(3)) - set(axes))
        deepest = min(_VOXELS * shape[thin] / shape.prod(), shape[thin])
        shape[thin] = min(rng.choice([1, 4, 8, 12, deepest, deepest, deepest]), deepest)
    coarse = np.maximum(shape // factors, 1)
    return (coarse * factors).round().astype(int), coarse.astype(int)


def _as_saved(clean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With noise, as a magnitude or not, and with its background masked or not."""
    noise = np.exp(rng.uniform(*np.log(_NOISES))) * (rng.random() < _NOISY)
    real, imaginary = np.float32(noise) * rng.standard_normal((2, *clean.shape), np.float32)
    noisy = clean + real
    saved = np.sqrt(noisy**2 + imaginary**2) if rng.random() < _MAGNITUDE else noisy
    return saved * (clean > rng.uniform(*_MASK_LEVELS)) if rng.random() < _MASKED else saved


def examples(scan: TrainingScan, rng: np.random.Generator) -> Iterator[Example]:
    """One random block under each profile: an example for each of its coarse axes."""
    shape, coarse = _geometry(scan, rng)
    centre = scan.tissue[rng.integers(len(scan.tissue))]
    corner = (centre - shape // 2).clip(0, np.array(scan.volume.shape) - shape)
    crop = scan.volume[tuple(map(slice, corner, corner + shape))].float()
    block = crop.pow(np.exp(rng.normal(0, 0.15))).numpy()
    spacing, axes = scan.spacing * shape / coarse, np.flatnonzero(coarse < shape)
    for label, profile in enumerate(PROFILES):
        volume = block
        for axis in axes.tolist():
            volume = along(profile_matrix(shape[axis], coarse[axis], profile), volume, axis)
        volume = _as_saved(volume, rng)
        volume /= intensity_scale(volume) or 1
        noise = image_noise(volume, spacing)
        for axis in axes[coarse[axes] >= WINDOW]:
            yield *profile_cues(volume, spacing, axis, noise), label
