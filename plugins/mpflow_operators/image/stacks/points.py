"""One tilted stack's view of a volume: a blur along its own axes, then a sample at each voxel.

The blur is a product in the volume's spectrum, so it may lie in any direction. The samples are
taken by quadratic B-splines, whose prefilter is part of that product (Unser 1999).
"""

from collections.abc import Callable, Iterator, Mapping

import attrs
import numpy as np
import torch
from torch import Tensor

from mpflow.toolkit import Shape

Response = Callable[[Tensor], Tensor]  # of a frequency in cycles per voxel of the stack
_CHUNK = 65_536  # points at a time, whose work stays in the cache


def cubic_response(cycles: Tensor) -> Tensor:
    """That of interpolation by cubic splines."""
    return 3 * torch.sinc(cycles).square().square() / (2 + torch.cos(2 * torch.pi * cycles))


def transfer(
    shape: Shape, edges: np.ndarray, responses: Mapping[int, Response], device: torch.device
) -> Tensor:
    """On the real FFT's grid. `edges` holds the stack's voxel edges, as columns, in voxels."""
    cycles = [torch.fft.fftfreq(size, device=device) for size in shape[:2]]
    cycles.append(torch.fft.rfftfreq(shape[2], device=device))
    grids = cycles[0][:, None, None], cycles[1][:, None], cycles[2]
    product = 1 / torch.einsum("i,j,k", *(0.75 + torch.cos(2 * torch.pi * c) / 4 for c in cycles))
    for axis, response in responses.items():
        product *= response(sum(g * float(e) for g, e in zip(grids, edges[:, axis], strict=True)))  # type: ignore[arg-type]
    return product


def filtered(spectrum: Tensor, response: Tensor) -> Tensor:
    """Their product, a few planes at a time, as torch first copies `response` as complex."""
    if spectrum.requires_grad:
        return spectrum * response
    product = torch.empty_like(spectrum)
    for out, part, factor in zip(*(t.split(4) for t in (product, spectrum, response)), strict=True):
        torch.mul(part, factor, out=out)
    return product


@attrs.frozen(eq=False)
class Points:
    """Places in a volume, each at least a voxel from its faces."""

    shape: Shape
    corners: Tensor  # the flat index of the first of each point's 3 × 3 × 3 voxels
    fractions: Tensor  # (3, points): from the middle one of those

    @classmethod
    def at(cls, places: Tensor, shape: Shape) -> "Points":
        """From (3, points) voxel coordinates."""
        nearest = places.round()
        i, j, k = nearest.long() - 1
        return cls(shape, (i * shape[1] + j) * shape[2] + k, places - nearest)

    def _lines(self) -> Iterator[tuple[slice, list[tuple[int, Tensor]], Tensor]]:
        """For each chunk: the offset and weight of nine lines, and the weights along a line."""
        for start in range(0, len(self.corners), _CHUNK):
            part = slice(start, start + _CHUNK)
            f = self.fractions[:, part]
            rows, cols, deep = torch.stack([(0.5 - f) ** 2 / 2, 0.75 - f**2, (0.5 + f) ** 2 / 2], 1)
            lines = [
                ((i * self.shape[1] + j) * self.shape[2], rows[i] * cols[j])
                for i, j in np.ndindex(3, 3)
            ]
            yield part, lines, deep

    def gather(self, volume: Tensor) -> Tensor:
        flat, values = volume.flatten(), volume.new_zeros(len(self.corners))
        for part, lines, deep in self._lines():
            corners, total = self.corners[part], values[part]
            for offset, weight in lines:
                for k in range(3):
                    total.addcmul_(flat[offset + k :].index_select(0, corners), weight * deep[k])
        return values

    def scatter(self, values: Tensor) -> Tensor:
        """The adjoint of `gather`."""
        flat = values.new_zeros(int(np.prod(self.shape)))
        for part, lines, deep in self._lines():
            corners, shares = self.corners[part], values[part] * deep
            for offset, weight in lines:
                for k in range(3):
                    flat[offset + k :].scatter_add_(0, corners, weight * shares[k])
        return flat.view(self.shape)
