"""A stack's voxels, placed in the volume that is solved for."""

from collections.abc import Mapping
from functools import cached_property, partial
from math import log

import attrs
import numpy as np
import torch
from torch import Tensor

from mpflow.toolkit import Shape
from mpflow_operators.image.profiles.choice import Blend
from mpflow_operators.image.stacks.points import (
    Points,
    Response,
    cubic_response,
    filtered,
    transfer,
)


def profile_response(blend: Blend, width: float, cycles: Tensor) -> Tensor:
    """The Fourier transform of a slice profile, whose thickness is `width` slice spacings."""
    responses = {
        # Denormal floats are slow, so the Gaussian stops short of them.
        "gaussian": lambda: torch.exp(-((torch.pi * width * cycles) ** 2 / log(16)).clamp(max=20)),
        "box": lambda: torch.sinc(width * cycles),
        "sinc": lambda: (5.5 - 10 * cycles.abs()).clamp(0, 1),  # softened, so that it ends sooner
    }
    return sum(share * responses[name]() for name, share in blend.items())  # type: ignore[return-value]


def profile_responses(
    profiles: Mapping[int, Blend], widths: Mapping[int, float]
) -> dict[int, Response]:
    return {a: partial(profile_response, blend, widths[a]) for a, blend in profiles.items()}


@attrs.frozen(eq=False, slots=False)
class Placed:
    """Those of a stack's voxels that lie inside the volume."""

    shape: Shape  # of the volume
    mapping: np.ndarray  # from the stack's voxel indices to the volume's
    responses: Mapping[int, Response]  # along each coarse axis of the stack
    indices: Tensor  # (3, voxels), in the stack; a slice that was displaced has fractions
    values: Tensor

    @classmethod
    def of(
        cls,
        data: Tensor,
        indices: list[Tensor],
        mapping: np.ndarray,
        responses: Mapping[int, Response],
        shape: Shape,
        margins: np.ndarray,
    ) -> "Placed":
        """`indices` places `data` along each axis. Voxels within the margins are left out."""
        grid = torch.stack(torch.meshgrid(indices, indexing="ij")).flatten(1)
        whole = cls(shape, mapping, responses, grid, data.flatten())
        low, high = (grid.new_tensor(end)[:, None] for end in (margins, shape - margins - 1))
        places = whole.places
        return whole.only(((places >= low) & (places <= high)).all(0))

    def only(self, kept: Tensor | slice) -> "Placed":
        return attrs.evolve(self, indices=self.indices[:, kept], values=self.values[kept])

    @property
    def places(self) -> Tensor:
        mapping = self.indices.new_tensor(self.mapping)
        return torch.addmm(mapping[:3, 3:], mapping[:3, :3], self.indices)

    @cached_property
    def points(self) -> Points:
        """A refined motion can take a voxel into the margin, but must not take it outside."""
        last = self.indices.new_tensor(self.shape)[:, None] - 2
        return Points.at(self.places.clamp_(min=1).minimum(last), self.shape)

    @cached_property
    def blur(self) -> Tensor:
        return transfer(self.shape, self.mapping[:3, :3], self.responses, self.values.device)

    @cached_property
    def _interpolation(self) -> Tensor:
        """Scaled so that a stack of ones gives ones, however large its voxels."""
        edges, responses = self.mapping[:3, :3], dict.fromkeys(range(3), cubic_response)
        return transfer(self.shape, edges, responses, self.values.device) * abs(
            np.linalg.det(edges)
        )

    def measure(self, spectrum: Tensor) -> Tensor:
        """The stack's voxels, from the volume's real FFT."""
        return self.points.gather(torch.fft.irfftn(filtered(spectrum, self.blur), self.shape))

    def back(self, values: Tensor) -> Tensor:
        """The adjoint of `measure`, up to the FFT's scale."""
        return filtered(torch.fft.rfftn(self.points.scatter(values)), self.blur)

    def interpolated(self, values: Tensor) -> Tensor:
        """The real FFT of these voxels' cubic interpolation. It fades where the stack ends."""
        return filtered(torch.fft.rfftn(self.points.scatter(values)), self._interpolation)
