"""What every operator can do, whether or not it says how."""

import torch
from torch import Generator, Tensor

from mpflow.errors import MpflowError
from mpflow.numerics.cg import conjugate_gradients, inner
from mpflow.protocols import ForwardOperator

NOISE_FLOOR = 1e-3  # of bright tissue; keeps the data step's system well conditioned
_FIRST_SPREAD = 0.1  # typical error of an interpolation


def white_noise(like: Tensor, generator: Generator) -> Tensor:
    """Standard deviation 1 in each real component."""
    noise = torch.randn(like.shape, dtype=like.dtype, device=like.device, generator=generator)
    return noise * 2**0.5 if like.is_complex() else noise


def add_rician_noise(image: Tensor, noise: float, generator: Generator) -> Tensor:
    """The noise of a magnitude image."""
    real, imaginary = (noise * white_noise(image, generator) for _ in range(2))
    return torch.hypot(image + real, imaginary)


def measure(
    operator: ForwardOperator, x: Tensor, noise: float, generator: Generator, rician: bool = False
) -> Tensor:
    """y = A x + noise (Eq. 1), with no noise where nothing is measured."""
    clean = operator.forward(x)
    if rician and not clean.is_complex():
        return add_rician_noise(clean, noise, generator)
    return clean + noise * white_noise(clean, generator) * getattr(operator, "sampled", 1)


def prox(operator: ForwardOperator, x: Tensor, y: Tensor, weight: Tensor | float) -> Tensor:
    """argmin over v of ‖A v − y‖² + weight·‖v − x‖²."""
    if hasattr(operator, "prox"):
        return operator.prox(x, y, weight)
    return x + conjugate_gradients(
        lambda v: operator.adjoint(operator.forward(v)) + weight * v,
        operator.adjoint(y - operator.forward(x)),
        iterations=50,
    )


def gain(operator: ForwardOperator, like: Tensor) -> float:
    """‖A 1‖² / ‖1‖²: what the operator keeps of a flat image."""
    flat = operator.forward(torch.ones_like(like))
    return max(float(inner(flat, flat)) / like.numel(), 1e-6)


def interpolate(operator: ForwardOperator, y: Tensor) -> Tensor:
    """The estimate that a viewer would show; by default the adjoint, at the right brightness."""
    if hasattr(operator, "interpolate"):
        return operator.interpolate(y)
    back = operator.adjoint(y)
    return back / gain(operator, back)


def linear_estimate(
    operator: ForwardOperator, y: Tensor, noise: float, gain: float, start: Tensor | None = None
) -> Tensor:
    """The interpolation after one data step: as sharp as the noise allows without a prior."""
    start = interpolate(operator, y) if start is None else start
    return prox(operator, start, y, gain * (noise / _FIRST_SPREAD) ** 2)


def seen_through(
    operator: ForwardOperator, aux: Tensor, y: Tensor, noise: float, gain: float
) -> Tensor:
    """The aux, blurred as the measurement y was. Aliasing of the aux misleads, so it gets none."""
    return aux if y.is_complex() else linear_estimate(operator, operator.forward(aux), noise, gain)


def adjoint_error(operator: ForwardOperator, like: Tensor, generator: Generator) -> float:
    """How far ⟨A x, y⟩ is from ⟨x, Aᴴ y⟩, relative to the size of such products."""
    x, other = white_noise(like, generator), white_noise(like, generator)
    forward = operator.forward(x)
    y = forward + operator.forward(other)  # correlated with A x, so the products are not near 0
    left, right = float(inner(forward, y)), float(inner(x, operator.adjoint(y)))
    return abs(left - right) / max(abs(left), abs(right), 1e-30)


def require_adjoint(operator: ForwardOperator, y: Tensor, name: str) -> None:
    """Conjugate gradients on a wrong adjoint give a wrong image, and no error of their own."""
    if hasattr(operator, "prox"):
        return
    error = adjoint_error(operator, operator.adjoint(y), torch.Generator(y.device).manual_seed(0))
    if not error < 1e-3:
        raise MpflowError(f"the operator '{name}' has a wrong adjoint (relative error {error:.2g})")
