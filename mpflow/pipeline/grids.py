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

_TOLERANCE = 0.05  # of a voxel; headers round their positions


def _size(image: Image) -> str:
    voxel = " × ".join(f"{mm:.3g}" for mm in image.spacing)
    return f"{' × '.join(map(str, image.data.shape))} voxels of {voxel} mm"


@attrs.frozen(eq=False)
class Grid:
    """The truth's voxels. `positioned` is false where it came as a bare array."""

    truth: Image
    positioned: bool

    def _by_shape_alone(self, image: Image) -> bool:
        """An array has no position, nor has the result of k-space without an aux."""
        blanks = np.eye(4), np.diag([*self.truth.spacing, 1])
        return not self.positioned or any(np.allclose(image.affine, blank) for blank in blanks)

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
