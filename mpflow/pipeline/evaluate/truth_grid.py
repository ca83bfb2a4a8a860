"""Reading images that must lie on the truth's grid. Resampling would change what is scored."""

from itertools import product

import attrs
import numpy as np
import torch
from nibabel import orientations
from torch import Tensor

from mpflow.errors import MpflowError
from mpflow.scans.read import Source, read_image
from mpflow.scans.types import Image
from mpflow.text import sizes_text

_TOLERANCE = 0.05  # of a voxel; headers round their positions


def _size(image: Image) -> str:
    return f"{' × '.join(map(str, image.data.shape))} voxels of {sizes_text(image.spacing)} mm"


@attrs.frozen(eq=False)
class Grid:
    """The truth's voxels."""

    truth: Image

    def _by_shape_alone(self, image: Image) -> bool:
        """Other programs mark an image that has no position by a blank affine."""
        blanks = np.eye(4), np.diag([*self.truth.spacing, 1])
        blank = any(np.allclose(image.affine, affine) for affine in blanks)
        return blank or not (self.truth.positioned and image.positioned)

    def _values(self, image: Image) -> np.ndarray:
        truth = self.truth
        if image.data.shape == truth.data.shape and self._by_shape_alone(image):
            return image.data
        to_truth = np.linalg.solve(truth.affine, image.affine)
        turn = orientations.io_orientation(to_truth)
        data = orientations.apply_orientation(image.data, turn)
        to_truth = to_truth @ orientations.inv_ornt_aff(turn, image.data.shape)
        corners = np.array([(*c, 1) for c in product(*((0, n - 1) for n in data.shape))])
        if data.shape != truth.data.shape:
            cause = f"it has {_size(image)}, and {truth.source} has {_size(truth)}"
        elif (apart := np.abs(corners @ to_truth.T - corners).max()) > _TOLERANCE:
            cause = f"its header puts it up to {apart:.3g} voxels away from {truth.source}"
        else:
            return data
        raise MpflowError(f"{image.source}: not on the truth's grid, as {cause}")

    def read(self, source: Source) -> Tensor:
        """An image's values, in the truth's axis order."""
        return torch.from_numpy(self._values(read_image(source)).copy())

    def read_labels(self, source: Source) -> Tensor:
        """A mask or a label map, as whole numbers."""
        values = self.read(image := read_image(source))
        whole = values.round()
        if (values - whole).abs().max() > 0.01:  # a file's scale factor can leave 1 as 0.99999
            raise MpflowError(
                f"{image.source}: a mask or label map holds whole numbers, and this has "
                "fractions; threshold it first"
            )
        return whole.int()
