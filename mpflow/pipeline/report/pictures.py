"""Slices and plots, as PNG data URLs."""

import base64
import io
from collections.abc import Mapping, Sequence

import attrs
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.image import imsave
from nibabel import orientations
from nibabel.affines import voxel_sizes
from skimage.feature import canny

from mpflow.pipeline.report.evidence import Panel
from mpflow.pipeline.report.slices import cuts_through
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.types import Image

_SLICES = 7  # in each plane
_PLANES = {
    "Axial": (2, "left to right"),
    "Coronal": (1, "left to right"),
    "Sagittal": (0, "back to front"),
}


@attrs.frozen
class PlanePictures:
    name: str
    direction: str  # across the picture, in the patient's terms
    aspect: float  # width over height
    slices: list[list[str]]  # for each slice, a picture of each panel


def _data_url(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def _picture(panel: Panel, image: np.ndarray, outline: np.ndarray | None) -> str:
    low, high = panel.limits
    pixels = colormaps[panel.colours]((image - low) / (high - low), bytes=True)[..., :3]
    if outline is not None:
        pixels[canny(outline, 1.2, 0.12, 0.25)] = (255, 170, 0)
    imsave(png := io.BytesIO(), np.ascontiguousarray(pixels), format="png")
    return _data_url(png)


def plane_pictures(panels: Sequence[Panel], affine: np.ndarray) -> list[PlanePictures]:
    """Slices spread through the head, upright whatever the file's axis order."""
    turn = orientations.io_orientation(affine)
    spacing = voxel_sizes(affine)[np.argsort(turn[:, 0])]

    def cut(volume: np.ndarray, axis: int, index: int) -> np.ndarray:
        upright = orientations.apply_orientation(volume, turn)
        return np.rot90(np.moveaxis(upright, axis, 0)[index])

    tissue, planes = orientations.apply_orientation(panels[0].volume > 0.2, turn), []
    for name, (axis, direction) in _PLANES.items():
        others = tuple(a for a in range(3) if a != axis)
        filled = np.cumsum(tissue.sum(others) + 1e-3)
        indices = np.unique(filled.searchsorted(np.linspace(0.08, 0.92, _SLICES) * filled[-1]))
        slices = [
            [
                _picture(
                    p,
                    cut(p.volume, axis, i),
                    None if p.outline is None else cut(p.outline, axis, i),
                )
                for p in panels
            ]
            for i in indices
        ]
        width, height = np.take(spacing * tissue.shape, others)
        planes.append(PlanePictures(name, direction, width / height, slices))
    return planes


def residual_histogram(residuals: np.ndarray) -> str:
    figure, edges = Figure((5.5, 2.6), 110, layout="constrained"), np.linspace(-5, 5, 81)
    axes, counts = figure.subplots(), np.histogram(residuals.clip(-5, 5), edges)[0]
    axes.stairs(counts / counts.sum() / (edges[1] - edges[0]), edges, fill=True, label="residual")
    axes.plot(edges, np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi), label="noise alone")
    axes.set(xlabel="residual / noise level", yticks=[])
    axes.legend()
    figure.savefig(png := io.BytesIO(), format="png")
    return _data_url(png)


def thumbnail(volumes: Mapping[str, Image]) -> bytes:
    """A small PNG: a column for each contrast, and a row for each plane."""
    from PIL import Image as Bitmap
    from PIL import ImageDraw, ImageOps

    size = 96
    cuts = [cut for [cut] in cuts_through(next(iter(volumes.values())), [0.55]).values()]
    sheet = Bitmap.new("L", (size * len(volumes), size * len(cuts)))
    for column, (label, image) in enumerate(volumes.items()):
        white = 1.1 * intensity_scale(image.data) or 1
        for row, cut in enumerate(cuts):
            grey = (np.nan_to_num(cut.of(image) / white).clip(0, 1) * 255).astype(np.uint8)
            fitted = np.ceil(size * np.minimum([cut.aspect, 1 / cut.aspect], 1)).astype(int)
            tile = Bitmap.fromarray(grey).resize(fitted.tolist())
            sheet.paste(ImageOps.pad(tile, (size, size)), (column * size, row * size))
        ImageDraw.Draw(sheet).text((column * size + 2, 0), label, 255)
    sheet.save(png := io.BytesIO(), "PNG")
    return png.getvalue()
