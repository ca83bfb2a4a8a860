"""Synthetic heads: sharp scans of several contrasts, painted from a FreeSurfer label map."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch.nn.functional import interpolate

from mpflow.data.training_scan import TrainingScan, head_box, scaled, sharp_normals
from mpflow.errors import MpflowError
from mpflow.scans.read import read_image
from mpflow.scans.resample import upright
from mpflow.scans.types import Image

_CONTRASTS = ("t1", "t2", "flair")
_WHITE, _CORTEX = (2, 41), (3, 42)
# FreeSurfer's labels, and their usual brightness in each of the contrasts.
_TISSUES = {
    (*_WHITE, 7, 46, 85, 251, 252, 253, 254, 255): (0.85, 0.29, 0.5),
    (*_CORTEX, 8, 47, 17, 53, 18, 54): (0.55, 0.45, 0.68),
    (11, 50, 12, 51, 26, 58): (0.66, 0.39, 0.61),  # striatum
    (10, 49): (0.73, 0.35, 0.56),  # thalamus
    (13, 52): (0.8, 0.23, 0.43),  # pallidum
    (16, 28, 60): (0.8, 0.31, 0.52),  # brainstem and diencephalon
    (4, 43, 5, 44, 14, 15, 72): (0.17, 1.0, 0.12),  # ventricles
    (24,): (0.2, 0.85, 0.16),  # fluid around the brain, mixed with its membranes
    (30, 62): (0.4, 0.6, 0.4),  # perivascular spaces
    (31, 63, 136, 137, 163, 164): (0.45, 0.6, 0.6),  # choroid plexus
    (25, 57, 77, 78, 79): (0.6, 0.6, 0.9),  # lesions
}
_LARGEST_LABEL = 2**15
_SPREAD = 0.08  # of a tissue's brightness between heads; grey and white matter keep their order
_OTHER_TISSUE = (0.03, 0.8)  # from bone to fat
_MARGIN_MM = 18  # about the brain: the scalp is kept and the neck is not, which saves memory
_EDGE_VOXELS = (0.5, 0.65)  # Gaussian widths that hide the labels' steps and leave edges sharp
_FIELDS = ((2, 0.025), (5, 0.03), (24, 0.04))  # a grain in mm, and the variation at that grain
_ROUGHER = 3  # times as much variation outside the brain, where a label holds several tissues
_GRAIN = 0.008  # white noise, as much as a good scan has


def _labels(image: Image) -> np.ndarray:
    """The labels about the brain."""
    labels = image.data.clip(0, _LARGEST_LABEL - 1).astype(np.int16)
    white, cortex = (np.isin(labels, tissue) for tissue in (_WHITE, _CORTEX))
    # A scan in whole numbers has these values too, but in few of its voxels.
    enough = min(white.sum(), cortex.sum()) > 0.02 * np.count_nonzero(labels)
    if not (enough and np.array_equal(labels, image.data)):
        raise MpflowError(
            f"{image.source}: its folder is not a BIDS dataset, and it is not a label map with "
            "FreeSurfer's numbers for white matter (2 and 41) and cortex (3 and 42)"
        )
    [brain] = ndimage.find_objects((white | cortex | np.isin(labels, (8, 47))).view(np.uint8))
    margins = np.round(_MARGIN_MM / image.spacing).astype(int)
    box = (slice(max(s.start - m, 0), s.stop + m) for s, m in zip(brain, margins, strict=True))
    return np.ascontiguousarray(labels[tuple(box)])


def _texture(shape: tuple[int, ...], spacing: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random fields of several grains, summed from the coarsest."""
    total = torch.zeros(1, 1, 1, 1, 1)
    for grain, size in reversed(_FIELDS):
        coarse = tuple(np.ceil(spacing * shape / grain).astype(int).tolist())
        total = interpolate(total, coarse, mode="trilinear")
        total += size * torch.from_numpy(rng.standard_normal(coarse, np.float32))
    return interpolate(total, shape, mode="trilinear")[0, 0].numpy()


def _paint(
    labels: np.ndarray, contrast: str, shared: np.ndarray, own: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    darkest, brightest = np.sqrt(_OTHER_TISSUE)
    means = rng.uniform(darkest, brightest, _LARGEST_LABEL).astype(np.float32) ** 2
    roughness = np.full(_LARGEST_LABEL, _ROUGHER, np.float32)
    for members, usual in _TISSUES.items():
        means[list(members)] = usual[_CONTRASTS.index(contrast)] * np.exp(rng.normal(0, _SPREAD))
        roughness[list(members)] = 1
    means[0] = 0
    # More water darkens a T1 and brightens the others.
    texture = (-shared if contrast == "t1" else shared) + rng.uniform(0.4, 1) * own
    painted = means[labels] * np.exp(roughness[labels] * texture)
    volume = ndimage.gaussian_filter(painted, rng.uniform(*_EDGE_VOXELS), radius=2)
    grain = np.float32(rng.uniform(0, _GRAIN)) * rng.standard_normal(labels.shape, np.float32)
    return np.abs(volume + grain * (volume > 0))


def synthetic_scans(
    subject: str, path: Path, folder: int, contrasts: Sequence[str]
) -> Iterator[TrainingScan]:
    """Those of the contrasts that can be painted. One name always gives the same head."""
    image = upright(read_image(path))
    labels, normals = _labels(image), sharp_normals(image)
    seed = zlib.crc32(subject.encode(errors="replace"))
    shared, volumes = _texture(labels.shape, image.spacing, np.random.default_rng(seed)), {}
    for index, name in enumerate(_CONTRASTS, 1):
        if name in contrasts and normals:
            rng = np.random.default_rng([seed, index])
            own = _texture(labels.shape, image.spacing, rng)
            volumes[name] = scaled(_paint(labels, name, shared, own, rng))
    box, tissue = head_box(torch.from_numpy(labels))
    spacing = tuple(image.spacing)
    for name, volume in volumes.items():
        others = {other: v[box] for other, v in volumes.items() if other != name}  # not copies
        sharp = dict.fromkeys(others, normals)
        yield TrainingScan(
            subject, folder, name, volume[box], others, spacing, normals, tissue, sharp
        )
