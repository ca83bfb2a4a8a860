"""Blur by a Gaussian, or by a kernel from a file."""

from pathlib import Path

import attrs
import numpy as np
import torch
from attrs.validators import and_, deep_iterable, ge, le
from torch import Tensor

from mpflow.protocols import ForwardOperator
from mpflow.toolkit import MpflowError, Shape
from mpflow_operators.image.profiles.matrices import profile_matrix
from mpflow_operators.image.separable import Separable


@attrs.frozen(eq=False)
class Convolution(ForwardOperator):
    """Periodic convolution, which the FFT makes diagonal."""

    transfer: Tensor  # the kernel's real FFT over `axes`
    axes: tuple[int, ...]
    free_axes: tuple[int, ...]
    undersampling: tuple[float, ...]

    def _filter(self, x: Tensor, response: Tensor) -> Tensor:
        sizes = [x.shape[axis] for axis in self.axes]
        return torch.fft.irfftn(torch.fft.rfftn(x, dim=self.axes) * response, sizes, self.axes)

    def forward(self, x: Tensor) -> Tensor:
        return self._filter(x, self.transfer)

    def adjoint(self, y: Tensor) -> Tensor:
        return self._filter(y, self.transfer.conj())

    def interpolate(self, y: Tensor) -> Tensor:
        return y

    def prox(self, x: Tensor, y: Tensor, weight: Tensor | float) -> Tensor:
        wiener = self.transfer.conj() / (self.transfer.abs() ** 2 + weight)
        return x + self._filter(y - self.forward(x), wiener)


def _read_kernel(path: Path, shape: Shape) -> np.ndarray:
    try:
        stored = np.lib.format.open_memmap(path, "r")  # mapped, so its size is checked unread
    except (OSError, ValueError) as error:
        raise MpflowError(f"{path}: cannot be read as a .npy kernel: {error}") from error
    if stored.ndim not in (2, 3) or stored.dtype.kind not in "fiub" or stored.size < 2:
        raise MpflowError(f"{path}: a kernel is a real array of two or three axes")
    if any(k > n for k, n in zip(stored.shape, shape, strict=False)):
        raise MpflowError(f"{path}: the kernel {stored.shape} is larger than the scan {shape}")
    kernel = np.atleast_3d(np.array(stored, float))
    if not np.isfinite(kernel).all() or kernel.sum() <= 1e-3 * np.abs(kernel).sum():
        raise MpflowError(f"{path}: a kernel must be finite, with a positive sum")
    return kernel / kernel.sum()


@attrs.frozen
class Blur:
    """A scan on the result's own grid, blurred by a known kernel."""

    fwhm: tuple[float, float, float] = attrs.field(
        default=(3.0, 3.0, 0.0), validator=deep_iterable(and_(ge(0), le(64)))
    )
    """A Gaussian's full width at half maximum along each axis, in voxels."""
    kernel: str | None = None
    """A .npy file to use instead: 2-D (first two axes) or 3-D, centred on index size // 2.
    It is scaled to sum to 1, and wraps around the edges of the scan."""

    def files(self) -> list[Path]:
        return [Path(self.kernel)] if self.kernel else []

    def build(self, shape: Shape, generator: torch.Generator) -> ForwardOperator:
        if self.kernel is None:
            matrices = {
                axis: profile_matrix(size, size, "gaussian", width)
                for axis, (size, width) in enumerate(zip(shape, self.fwhm, strict=True))
                if width > 0
            }
            return Separable.of(matrices, generator.device)
        kernel = _read_kernel(Path(self.kernel), shape)
        axes = tuple(axis for axis in range(3) if kernel.shape[axis] > 1)
        padding = [(0, shape[a] - kernel.shape[a] if a in axes else 0) for a in range(3)]
        centred = np.roll(np.pad(kernel, padding), [-(k // 2) for k in kernel.shape], (0, 1, 2))
        spread = torch.tensor(centred, dtype=torch.float32, device=generator.device)
        free = tuple(axis for axis in range(3) if axis not in axes)
        coarseness = tuple(2.0 if axis in axes else 1.0 for axis in range(3))
        return Convolution(torch.fft.rfftn(spread, dim=axes), axes, free, coarseness)
