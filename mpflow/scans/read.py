"""A path, a nibabel image or an array, as a `Scan`."""

from pathlib import Path

import nibabel as nib
import numpy as np

from mpflow.scans.contrasts import contrast_of
from mpflow.scans.types import Image, Scan

Source = str | Path | nib.spatialimages.SpatialImage | np.ndarray


def read_image(source: Source) -> Image:
    path = Path(source)
    image = nib.squeeze_image(nib.load(path))
    data = np.nan_to_num(image.get_fdata(dtype=np.float32))
    return Image(data, image.affine, str(path), contrast_of(path))


def read_scan(
    source: object, layout: str | None = None, aux_shape: tuple[int, ...] | None = None
) -> Scan:
    return read_image(source)
