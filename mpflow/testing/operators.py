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
    Device,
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
    other, forward, back = x.flip(0, 1, 2), operator.forward(x), operator.adjoint(y)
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
    for weight in (2 * strength, torch.tensor(0.3 * strength, device=x.device)):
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


def _check_crop(operator: ForwardOperator, x: Tensor, y: Tensor) -> None:
    box = tuple(slice(size // 4, size - size // 5) for size in x.shape)
    if cropped := operator.crop(box):
        part, measured, inside = complete_operator(cropped[0]), cropped[1], torch.zeros_like(x)
        inside[box] = x[box]
        wanted = operator.forward(inside)[measured]
        expect_close(part.forward(x[box]), wanted, _EXACT, "crop must match the whole operator")
        _check_algebra(part, x[box], y[measured])
        _check_prox(part, x[box], y[measured])


def _check_at(acquisition: Acquisition, shape: Shape, device: Device) -> None:
    operator = complete_operator(acquisition.build(shape, seeded(device)))
    like = operator.adjoint(operator.forward(torch.ones(shape, device=device)))
    expect(like.shape == shape, f"adjoint must give the volume's shape, not {tuple(like.shape)}")
    x = white_noise(like, seeded(device, 1))
    y = white_noise(operator.forward(x.clone()), seeded(device, 3))
    with untouched(x, y):
        operator.forward(x)
        expect_like(operator.adjoint(y), x, "adjoint")
        expect_like(operator.interpolate(y), x, "interpolate")
        operator.prox(x, y, 1.0)
    again = acquisition.build(shape, seeded(device)).forward(x)
    expect_close(again, operator.forward(x), 1e-6, "one seed must build one operator")
    unmeasured = again * (operator.sampled == 0)
    expect(not unmeasured.any(), "forward must be zero where `sampled` is false")
    for check in (_check_algebra, _check_prox, _check_select, _check_crop):
        check(operator, x, y)


def check_operator(
    acquisition: Acquisition, shapes: Iterable[Shape] = SHAPES, device: Device = "cpu"
) -> None:
    """Linearity, adjoint, autograd, prox, select and crop, at odd and even sizes."""
    for shape in shapes:
        try:
            _check_at(acquisition, shape, device)
        except ContractError as error:
            raise ContractError(f"at shape {shape}: {error}") from None
