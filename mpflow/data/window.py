"""Where a crop lies in a head, so that the same stack can be cut from each contrast."""

import attrs
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from mpflow.data import augment, slices

_DISPLACED_MM = (3, 40)  # from a failed registration to quite another part of the head


@attrs.frozen(eq=False)
class Window:
    """Arrays are in the crop's order of axes, (slices, rows, cols), and count stored voxels."""

    order: list[int]  # the volume's axes
    extent: np.ndarray  # of the volume
    spacing: np.ndarray  # of the volume, in mm
    positions: np.ndarray  # of the slices, which may lie between stored ones
    corner: np.ndarray  # (top, left)
    sizes: tuple[int, ...]  # (rows, cols) that are cut
    flipped: frozenset[int]
    shape: tuple[int, int]  # that they are resized to

    @property
    def voxel(self) -> np.ndarray:
        """Of the crop, in mm."""
        gap = abs(self.positions[1] - self.positions[0])
        return self.spacing * [gap, *np.divide(self.sizes, self.shape)]

    def mirrored(self) -> "Window":
        """The same place in a head whose left and right are swapped."""
        if (axis := self.order.index(0)) == 0:
            return attrs.evolve(self, positions=self.extent[0] - 1 - self.positions)
        opposite = self.extent[1:] - self.sizes - self.corner
        corner = np.where(np.arange(1, 3) == axis, opposite, self.corner)
        return attrs.evolve(self, corner=corner, flipped=self.flipped ^ {axis})

    def displaced(self, rng: np.random.Generator) -> "Window":
        direction = rng.normal(size=3)
        length = augment.log_uniform(rng, _DISPLACED_MM)
        move = np.round(length * direction / np.linalg.norm(direction) / self.spacing).astype(int)
        corner = (self.corner + move[1:]).clip(np.subtract(1, self.sizes), self.extent[1:] - 1)
        return attrs.evolve(self, positions=self.positions + move[0], corner=corner)

    def cut(self, volume: Tensor, across: slices.Weighing = slices.interpolation) -> Tensor:
        """`across` says how the stored slices make the crop's."""
        slab, weights = across(self.positions.clip(0, self.extent[0] - 1), self.extent[0])
        (top, left), (below, right) = self.corner, self.corner + self.sizes - self.extent[1:]
        # Negative margins crop.
        window = pad(volume.permute(self.order)[slab], (-left, right, -top, below)).float()
        stack = torch.tensordot(torch.from_numpy(weights).float(), window, 1).clamp(min=0)
        stack = stack.flip(sorted(self.flipped))
        return stack if self.sizes == self.shape else augment.resize(stack, self.shape)
