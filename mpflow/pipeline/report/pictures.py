"""Slices and plots as PNG images."""

import base64
import io
from collections.abc import Mapping
from functools import cache

import numpy as np
from PIL import Image as Bitmap
from PIL import ImageDraw, ImageOps

from mpflow.pipeline.report.slices import cuts_through
from mpflow.scans.intensity import background_level, intensity_scale, sample_of
from mpflow.scans.types import Image

Limits = tuple[float, float]

WHITE = 1.1  # times bright tissue, so that a bright lesion keeps its texture
_SHADES = 128  # the eye tells no more apart, and fewer make a smaller page
_NOT_SCANNED, _OUTLINE = (34, 48, 78), (255, 170, 0)
_THUMBNAIL = 96  # pixels along the side of each slice


def grey_limits(image: Image) -> Limits:
    """The values that are shown as black and as white."""
    sample = sample_of(image.data, 50_000)
    black = background_level(sample[None, None], 0)
    return black, black + (WHITE * intensity_scale(sample - black) or 1)


@cache
def _palette(colours: str) -> np.ndarray:
    from matplotlib import colormaps

    shades = colormaps[colours](np.linspace(0, 1, _SHADES), bytes=True)[:, :3]
    return np.vstack([shades, _NOT_SCANNED, _OUTLINE]).astype(np.uint8)


def colour_bar(colours: str) -> str:
    """The colours from low to high, as the stops of a CSS gradient."""
    stops = _palette(colours)[np.linspace(0, _SHADES - 1, 9).round().astype(int)]
    return ",".join(f"#{stop.tobytes().hex()}" for stop in stops)


def _shares(values: np.ndarray, limits: Limits) -> np.ndarray:
    return np.nan_to_num((values - limits[0]) / (limits[1] - limits[0])).clip(0, 1)


def _data_url(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def edges_of(values: np.ndarray, limits: Limits) -> np.ndarray:
    from skimage.feature import canny

    return canny(_shares(values, limits), 1.2, 0.12, 0.25, mask=np.isfinite(values))


def picture(values: np.ndarray, limits: Limits, colours: str, outline: np.ndarray | None) -> str:
    """A slice as a data URL. NaN, where nothing was scanned, has a colour of its own."""
    indices = (_shares(values, limits) * (_SHADES - 1)).round().astype(np.uint8)
    indices[np.isnan(values)] = _SHADES
    if outline is not None:
        indices[outline] = _SHADES + 1
    bitmap = Bitmap.fromarray(indices)
    bitmap.putpalette(_palette(colours).tobytes())
    bitmap.save(png := io.BytesIO(), "PNG")
    return _data_url(png)


def residual_histogram(residuals: np.ndarray) -> str:
    from matplotlib.figure import Figure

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
    size = _THUMBNAIL
    cuts = [cut for [cut] in cuts_through(next(iter(volumes.values())), [0.55]).values()]
    sheet = Bitmap.new("L", (size * len(volumes), size * len(cuts)))
    for column, (label, image) in enumerate(volumes.items()):
        limits = grey_limits(image)
        for row, cut in enumerate(cuts):
            grey = Bitmap.fromarray((_shares(cut.of(image), limits) * 255).astype(np.uint8))
            fitted = np.ceil(size * np.minimum([cut.aspect, 1 / cut.aspect], 1)).astype(int)
            tile = ImageOps.pad(grey.resize(fitted.tolist()), (size, size))
            sheet.paste(tile, (column * size, row * size))
        ImageDraw.Draw(sheet).text((column * size + 2, 0), label, 255)
    sheet.save(png := io.BytesIO(), "PNG")
    return png.getvalue()
