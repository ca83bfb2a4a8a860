"""The contract of an operator."""

from collections.abc import Iterable

import torch
from torch import Tensor

from mpflow.numerics.cg import inner
from mpflow.numerics.random import white_noise
from mpflow.protocols import Acquisition, ForwardOperator, complete_operator
from mpflow.scans.types import Shape
from mpflow.testing.promises import (
    ContractError,
    expect,
    expect_close,
    expect_like,
    seeded,
    untouched,
)

SHAPES = ((17, 19, 5), (16, 19, 4), (16, 16, 6))
_EXACT = 1e-4
_SOLVED = 0.02  # a prox may take a few iterative steps


def _check_algebra(operator: ForwardOperator, x: Tensor, y: Tensor) -> None:
    other, forward, back = white_noise(x, seeded(2)), operator.forward(x), operator.adjoint(y)
    expect(forward.any(), "forward must measure something")
    combined = forward - 2 * operator.forward(other)
    expect_close(operator.forward(x - 2 * other), combined, _EXACT, "forward must be linear")

    # The products of two noises are near 0, so they are compared with their usual size.
    usual = float(forward.norm() * y.norm()) / y.numel() ** 0.5
    error = abs(float(inner(forward, y) - inner(x, back))) / usual
    expect(error < 10 * _EXACT, f"⟨A x, y⟩ must equal ⟨x, adjoint(y)⟩ (relative error {error:.2g})")

    with torch.enable_grad():
        free = x.clone().requires_grad_()
        product = inner(operator.forward(free), y).sum()
        expect(product.requires_grad, "autograd must pass through forward")
        [gradient] = torch.autograd.grad(product, free)
    expect_close(gradient, back, _EXACT, "autograd through forward must give the adjoint")


def _check_prox(operator: ForwardOperator, x: Tensor, y: Tensor) -> None:
    """At the minimum, the gradient of ‖A v − y‖² + weight·‖v − x‖² is zero."""
    pull = operator.adjoint(y - operator.forward(x))
    strength = float(operator.forward(x).norm() / x.norm()) ** 2
    for weight in (2 * strength, torch.tensor(0.3 * strength)):
        v = operator.prox(x, y, weight)
        expect_like(v, x, "prox")
        left = operator.adjoint(operator.forward(v - x)) + weight * (v - x)
        expect_close(left, pull, _SOLVED, "prox must minimise ‖A v − y‖² + weight·‖v − x‖²")
    expect(operator.prox(0 * x, 0 * y, 1e-6).isfinite().all(), "prox of zeros must be finite")


def _check_select(operator: ForwardOperator, x: Tensor, y: Tensor) -> None:
    expect(len(operator.undersampling) == 3, "undersampling must have a number for each axis")
    for axis in operator.free_axes:
        part, promise = operator.select(axis, slice(1, 3)), f"select on axis {axis} must match"
        whole = operator.forward(x).narrow(axis - 3, 1, 2), operator.adjoint(y).narrow(axis, 1, 2)
        expect_close(part.forward(x.narrow(axis, 1, 2)), whole[0], _EXACT, promise)
        expect_close(part.adjoint(y.narrow(axis - 3, 1, 2)), whole[1], _EXACT, promise)


def _check_at(acquisition: Acquisition, shape: Shape) -> None:
    operator, flat = complete_operator(acquisition.build(shape, seeded())), torch.ones(shape)
    like = operator.adjoint(operator.forward(flat))
    expect(like.shape == shape, f"adjoint must give the volume's shape, not {tuple(like.shape)}")
    x = white_noise(like, seeded(1))
    y = white_noise(operator.forward(x.clone()), seeded(3))
    with untouched(x, y):
        operator.forward(x)
        expect_like(operator.adjoint(y), x, "adjoint")
        expect_like(operator.interpolate(y), x, "interpolate")
        operator.prox(x, y, 1.0)
    again = acquisition.build(shape, seeded()).forward(x)
    expect_close(again, operator.forward(x), 1e-6, "one seed must build one operator")
    unmeasured = ~torch.as_tensor(operator.sampled).bool()
    expect(not (again * unmeasured).any(), "forward must be zero where `sampled` is false")
    _check_algebra(operator, x, y)
    _check_prox(operator, x, y)
    _check_select(operator, x, y)


def check_operator(acquisition: Acquisition, shapes: Iterable[Shape] = SHAPES) -> None:
    """Linearity, adjoint, autograd, prox and select, at odd and even sizes."""
    for shape in shapes:
        try:
            _check_at(acquisition, shape)
        except ContractError as error:
            raise ContractError(f"at shape {shape}: {error}") from None
