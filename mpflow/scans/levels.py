"""An image's offset, scale and noise, and its voxels as a solver should see them."""

from typing import Any

import attrs
import numpy as np

from mpflow.scans.intensity import background_level, intensity_scale, negative_tissue_level
from mpflow.scans.noise import image_noise
from mpflow.scans.types import Image

_LIMIT = 8  # times bright tissue; no tissue is this bright, and such a voxel would ring
_FEW = 200  # more such voxels are a structure, and are left as they are


@attrs.frozen(eq=False)
class Levels:
    """In the image's units."""

    data: np.ndarray  # less the offset, with extreme voxels clipped
    offset: float
    noise: float
    scale: float
    clipped: int  # voxels

    @property
    def findings(self) -> dict[str, Any]:
        """What was done to the voxels, if anything."""
        done = {"offset": self.offset, "clipped_voxels": self.clipped}
        return {name: value for name, value in done.items() if value}


def image_levels(image: Image) -> Levels:
    data, noise = image.data, image_noise(image.data, image.spacing)
    # Priors know only positive tissue, so a signed scan is lifted as if it had an offset.
    if offset := background_level(data, noise) or negative_tissue_level(data, noise):
        data = data - np.float32(offset)
        noise = image_noise(data * (image.data != 0), image.spacing)  # what was masked stays so
    scale = intensity_scale(data)
    limit = _LIMIT * scale
    extreme = int(np.count_nonzero(data > limit) + np.count_nonzero(data < -limit))
    if not 0 < extreme <= _FEW:
        return Levels(data, offset, noise, scale, 0)
    return Levels(data.clip(-limit, limit), offset, noise, scale, extreme)
