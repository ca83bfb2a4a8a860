"""An operator that is one small matrix along each axis."""

from collections.abc import Mapping
from functools import reduce
from math import ceil

import attrs
import numpy as np
import torch
from torch import Tensor

from mpflow.protocols import ForwardOperator
from mpflow_operators.image.profiles.matrices import spline_matrix


def _apply(matrices: Mapping[int, Tensor], x: Tensor) -> Tensor:
    for axis, matrix in matrices.items():
        # Work in memory order: slices arrive as permuted views, and a copy costs more than this.
        # An axis of length 1 goes first, or the product would be taken a vector at a time.
        order = sorted(range(3), key=lambda a: (x.shape[a] > 1, -x.stride()[a]))
        dense, position, matrix = x.permute(order), order.index(axis), matrix.to(x.dtype)
        if position == 2:
            dense = dense @ matrix.T
        else:
            dense = (matrix @ dense.flatten(position + 1)).unflatten(
                -1, dense.shape[position + 1 :]
            )
        x = dense.movedim((0, 1, 2), order)
    return x


@attrs.frozen(eq=False)
class Separable(ForwardOperator):
    """A = A₀ ⊗ A₁ ⊗ A₂. The eigenvectors of each Aᵢ·Aᵢᵀ make the data step exact."""

    matrices: dict[int, Tensor]
    undersampling: tuple[float, ...]
    free_axes: tuple[int, ...]
    _splines: dict[int, Tensor]
    _to_eigenbasis: dict[int, Tensor]
    _from_eigenbasis: dict[int, Tensor]  # and on through the adjoint
    _eigenvalues: Tensor
    _evening: Mapping[int, np.ndarray]
    sampled: Tensor | int = 1

    @classmethod
    def of(
        cls,
        matrices: Mapping[int, np.ndarray],
        device: torch.device,
        evening: Mapping[int, np.ndarray] | None = None,
    ) -> "Separable":
        """From a (coarse, fine) matrix for each axis that is not left alone.

        A row of zeros measures nothing. For an axis with such rows or with displaced ones,
        `evening` has the square matrix that interpolates evenly spaced voxels from them.
        """
        evening = evening or {}

        def tensors(arrays: Mapping[int, np.ndarray]) -> dict[int, Tensor]:
            return {
                a: torch.tensor(m, dtype=torch.float32, device=device) for a, m in arrays.items()
            }

        eigen = {axis: np.linalg.eigh(matrix @ matrix.T) for axis, matrix in matrices.items()}
        values = tensors(
            {a: np.moveaxis(e.eigenvalues.clip(0)[:, None, None], 0, a) for a, e in eigen.items()}
        )
        # A row's effective width in voxels; rounded, so that equal factors tie.
        peaks = {a: m.max(1)[m.any(1)] for a, m in matrices.items() if m.any()}
        widths = {a: round(1 / float(p[len(p) // 2]), 1) for a, p in peaks.items()}
        splines = {a: spline_matrix(m.shape[1], m.shape[0]) for a, m in matrices.items()}
        splines |= {axis: splines[axis] @ matrix for axis, matrix in evening.items()}
        measured = tensors(
            {a: np.moveaxis(np.reshape(matrices[a].any(1), (-1, 1, 1)), 0, a) for a in evening}
        )
        return cls(
            tensors(matrices),
            tuple(widths.get(axis, 1.0) for axis in range(3)),
            tuple(axis for axis in range(3) if axis not in matrices),
            tensors(splines),
            tensors({a: e.eigenvectors.T for a, e in eigen.items()}),
            tensors({a: matrices[a].T @ e.eigenvectors for a, e in eigen.items()}),
            reduce(torch.mul, values.values(), torch.ones(1, 1, 1, device=device)),
            evening,
            reduce(torch.mul, measured.values()).bool() if measured else 1,
        )

    def crop(self, box: tuple[slice, ...]) -> tuple["Separable", tuple[slice, ...]]:
        """The operator from a box of the volume to the voxels over it, and where those lie."""
        measured, matrices = list(box), {}
        for axis, matrix in self.matrices.items():
            ratio = matrix.shape[0] / matrix.shape[1]
            measured[axis] = slice(int(box[axis].start * ratio), ceil(box[axis].stop * ratio))
            matrices[axis] = matrix[measured[axis], box[axis]].double().cpu().numpy()
        evening = {a: matrix[measured[a], measured[a]] for a, matrix in self._evening.items()}
        return Separable.of(matrices, self._eigenvalues.device, evening), tuple(measured)

    def forward(self, x: Tensor) -> Tensor:
        return _apply(self.matrices, x)

    def adjoint(self, y: Tensor) -> Tensor:
        return _apply({axis: matrix.T for axis, matrix in self.matrices.items()}, y)

    def interpolate(self, y: Tensor) -> Tensor:
        return _apply(self._splines, y)

    def prox(self, x: Tensor, y: Tensor, weight: Tensor | float) -> Tensor:
        """x + Aᵀ(A·Aᵀ + weight)⁻¹(y − A x)."""
        residual = _apply(self._to_eigenbasis, y - self.forward(x))
        return x + _apply(self._from_eigenbasis, residual / (self._eigenvalues + weight))
