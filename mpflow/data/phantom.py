"""A procedural head in three contrasts, for the demo, the manual's pictures and the tests."""

import attrs
import numpy as np
from scipy import ndimage

from mpflow.scans.types import Image, Shape

_TISSUES = ("scalp", "skull", "fluid", "grey", "white", "nuclei", "lesion")
_BRIGHTNESS = {
    "t1": (0.9, 0.08, 0.17, 0.58, 0.86, 0.7, 0.72),
    "t2": (0.5, 0.06, 1.0, 0.52, 0.34, 0.42, 0.78),
    "flair": (0.55, 0.06, 0.12, 0.66, 0.5, 0.56, 1.0),
}
_SEMI_AXES = np.array([66.0, 82.0, 60.0])  # of the brain, in mm
_PEAK = 1000


@attrs.frozen(eq=False)
class Phantom:
    """Registered images, by contrast, and the lesion's mask."""

    images: dict[str, Image]
    lesion: np.ndarray
    brain: np.ndarray

    def __getitem__(self, contrast: str) -> Image:
        return self.images[contrast]


def _ripples(points: list[np.ndarray], wavelength: float, rng: np.random.Generator) -> np.ndarray:
    """A random field of unit variance, whose zero set is a labyrinth of this wavelength in mm."""
    waves = rng.normal(size=(24, 3))
    wavenumbers = 2 * np.pi / wavelength * rng.uniform(0.75, 1.25, (24, 1))
    waves *= wavenumbers / np.linalg.norm(waves, axis=1)[:, None]
    x, y, z = (np.exp(1j * waves[:, axis, None] * p.ravel()) for axis, p in enumerate(points))
    planes = (x * np.exp(2j * np.pi * rng.random((24, 1))))[:, :, None] * y[:, None]
    return np.tensordot(planes, z, (0, 0)).real.astype(np.float32) / 12**0.5


def _inside(
    points: list[np.ndarray], centre: np.ndarray | tuple, semi_axes: np.ndarray | tuple
) -> np.ndarray:
    """Roughly how many mm inside an ellipsoid each point lies."""
    squares = [((p - c) / a) ** 2 for p, c, a in zip(points, centre, semi_axes, strict=True)]
    return ((1 - np.sqrt(sum(squares))) * min(semi_axes)).astype(np.float32)


def head_phantom(shape: Shape = (176, 208, 160), voxel: float = 1.0, seed: int = 0) -> Phantom:
    """The central `shape` voxels of a head about 160 × 195 × 145 mm. Each seed is another head."""
    rng = np.random.default_rng(seed)
    points = list(np.ix_(*((np.arange(n) - (n - 1) / 2) * voxel for n in shape)))
    x, y, z = points
    depth = _inside(points, (0, 0, 0), _SEMI_AXES * rng.uniform(0.94, 1.04, 3))
    depth += 0.8 * _ripples(points, 90, rng)
    # Sulci are sheets where the field is zero, which close up as they go deeper.
    sulcus = 4.2 * np.abs(_ripples(points, 21, rng)) + np.maximum(depth - 15, 0) * 0.6
    fissure = np.abs(x) + np.maximum(depth - 38, 0) * 0.6
    surface = np.minimum(np.minimum(sulcus, fissure) - 0.7, depth - 1.5)
    wobble, mirrored = _ripples(points, 25, rng), [np.abs(x) - 0.012 * y**2, y, z]
    spot = np.array([-27, 22, 0]) + rng.uniform(-4, 4, 3) * [1, 1, 0]
    layers = [
        ("scalp", depth + 11),
        ("skull", depth + 6),
        ("fluid", depth),
        ("grey", surface),
        ("white", surface - 2.4),
        ("nuclei", _inside(mirrored, (21, 0, -2), (7, 14, 11)) + 0.5 * wobble),
        ("fluid", _inside(mirrored, (6, 0, 4), (4.5, 30, 12)) + 0.4 * wobble),
        ("lesion", _inside(points, spot, (6, 7, 6)) + 0.6 * wobble),
    ]
    shares = [
        (_TISSUES.index(name), (0.5 + mm / max(voxel, 1.2)).clip(0, 1)) for name, mm in layers
    ]
    affine = np.diag([voxel, voxel, voxel, 1.0])
    affine[:3, 3] = [p.flat[0] for p in points]
    images = {}
    for contrast, brightness in _BRIGHTNESS.items():
        data = np.zeros(shape, np.float32)
        for tissue, share in shares:
            data += share * (brightness[tissue] - data)
        data *= _PEAK * (1 + 0.02 * _ripples(points, 40, rng))
        data = ndimage.gaussian_filter(data, 0.4 / voxel)
        images[contrast] = Image(data, affine, f"phantom {contrast}", contrast)
    return Phantom(images, shares[-1][1] > 0.5, depth > 0)
