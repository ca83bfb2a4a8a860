"""An operator: the T2 blur of a fast spin echo."""

import attrs
import torch
from attrs.validators import ge, gt, in_
from torch import Generator, Tensor


@attrs.frozen(eq=False)
class AxisFilter:
    """Weights the frequencies along one axis. `forward` and `adjoint` are all that is required."""

    weights: Tensor  # one for each frequency of a real FFT
    axis: int

    def _filter(self, x: Tensor, weights: Tensor) -> Tensor:
        spectrum = torch.fft.rfft(x.movedim(self.axis, -1)) * weights
        return torch.fft.irfft(spectrum, x.shape[self.axis]).movedim(-1, self.axis)

    def forward(self, x: Tensor) -> Tensor:
        return self._filter(x, self.weights)

    def adjoint(self, y: Tensor) -> Tensor:
        return self.forward(y)  # the weights are real

    def interpolate(self, y: Tensor) -> Tensor:
        return y

    def prox(self, x: Tensor, y: Tensor, weight: Tensor | float) -> Tensor:
        """A closed form, which saves mpflow its conjugate gradients."""
        return x + self._filter(y - self.forward(x), self.weights / (self.weights**2 + weight))

    # These three let mpflow solve a few slices at a time, in a plane that holds the blur.
    @property
    def free_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(3) if axis != self.axis)

    @property
    def undersampling(self) -> tuple[float, ...]:
        return tuple(2.0 if axis == self.axis else 1.0 for axis in range(3))

    def select(self, axis: int, span: slice) -> "AxisFilter":
        return self


@attrs.frozen
class EchoTrain:
    """T2 blur: in a centre-out echo train, the outer lines of k-space have decayed the most."""

    duration: float = attrs.field(default=200.0, validator=ge(0))
    """From the first echo to the last, in ms."""
    t2: float = attrs.field(default=80.0, validator=gt(0))
    """The tissue's T2 in ms. One value stands for the whole head."""
    axis: int = attrs.field(default=1, validator=in_((0, 1, 2)))
    """The phase-encoding axis."""

    def build(self, shape: tuple[int, int, int], generator: Generator) -> AxisFilter:
        cycles = torch.fft.rfftfreq(shape[self.axis], device=generator.device)  # 0 to 1/2
        return AxisFilter(torch.exp(-2 * cycles * self.duration / self.t2), self.axis)
