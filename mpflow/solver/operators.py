"""What can be done with any operator."""

import torch
from torch import Generator, Tensor

from mpflow.numerics.cg import inner
from mpflow.numerics.random import add_rician_noise, white_noise
from mpflow.protocols import Acquisition, ForwardOperator, complete_operator
from mpflow.scans.types import Shape

NOISE_FLOOR = 1e-3  # of bright tissue; keeps the data step's system well conditioned
_INTERPOLATION_ERROR = 0.1  # of bright tissue; typical of the training scans at 4 to 8 mm


def build_operator(
    settings: Acquisition, shape: Shape, generator: Generator, device: torch.device | None = None
) -> tuple[ForwardOperator, torch.device]:
    """The operator that a CPU generator gives, and the device that it is on.

    One that draws random numbers stays on the CPU, as another device would draw other numbers.
    """
    before, operator = generator.get_state(), settings.build(shape, generator)
    if device in (None, generator.device) or not torch.equal(before, generator.get_state()):
        return complete_operator(operator), generator.device
    return complete_operator(settings.build(shape, Generator(device))), torch.device(
        device or "cpu"
    )


def measure(
    operator: ForwardOperator, x: Tensor, noise: float, generator: Generator, rician: bool = False
) -> Tensor:
    """y = A x + noise (Eq. 1), with no noise where nothing is measured."""
    clean = operator.forward(x)
    if rician and not clean.is_complex():
        return add_rician_noise(clean, noise, generator)
    return clean + noise * white_noise(clean, generator) * operator.sampled


def linear_estimate(
    operator: ForwardOperator, y: Tensor, noise: float, gain: float, start: Tensor | None = None
) -> Tensor:
    """The interpolation after one data step: as sharp as the noise allows without a prior."""
    start = operator.interpolate(y) if start is None else start
    return operator.prox(start, y, gain * (noise / _INTERPOLATION_ERROR) ** 2)


def seen_through(
    operator: ForwardOperator, aux: Tensor, y: Tensor, noise: float, gain: float
) -> Tensor:
    """The guide, blurred as the measurement y was. The aliasing of k-space would only mislead."""
    if operator.is_kspace(y):
        return aux
    return linear_estimate(operator, operator.forward(aux), noise, gain).real


def adjoint_error(operator: ForwardOperator, like: Tensor, generator: Generator) -> float:
    """How far ⟨A x, y⟩ is from ⟨x, Aᴴ y⟩, relative to the size of such products."""
    x, other = white_noise(like, generator), white_noise(like, generator)
    forward = operator.forward(x)
    y = forward + operator.forward(other)  # correlated with A x, so the products are not near 0
    left, right = float(inner(forward, y)), float(inner(x, operator.adjoint(y)))
    return abs(left - right) / max(abs(left), abs(right), 1e-30)
