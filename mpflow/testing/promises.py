"""What the checks of all protocols share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import attrs
import torch
from torch import Generator, Tensor

Device = str | torch.device


class ContractError(AssertionError):
    """A component does not keep its protocol."""


def expect(kept: object, promise: str) -> None:
    if not kept:
        raise ContractError(promise)


def expect_close(found: Tensor, wanted: Tensor, tolerance: float, promise: str) -> None:
    """The tolerance is relative to the norm of `wanted`."""
    shapes = tuple(found.shape), tuple(wanted.shape)
    expect(shapes[0] == shapes[1], f"{promise} (the shape is {shapes[0]}, not {shapes[1]})")
    error = float((found - wanted).detach().norm() / wanted.detach().norm().clamp(min=1e-30))
    expect(error <= tolerance, f"{promise} (relative error {error:.2g})")


def expect_like(found: Tensor, like: Tensor, what: str) -> None:
    same = (found.shape, found.dtype, found.device) == (like.shape, like.dtype, like.device)
    expect(same, f"{what} must be {like.dtype} of shape {tuple(like.shape)}, on {like.device}")
    expect(found.isfinite().all(), f"{what} must be finite")


def seeded(device: Device, seed: int = 0) -> Generator:
    return Generator(device).manual_seed(seed)


def _tensors(values: Any) -> Iterator[Tensor]:
    if isinstance(values, Tensor):
        yield values
    elif isinstance(values, list | tuple):
        yield from (tensor for value in values for tensor in _tensors(value))
    elif attrs.has(type(values)):
        yield from _tensors(attrs.astuple(values, recurse=False))


@contextmanager
def untouched(*inputs: object) -> Iterator[None]:
    """The block may change none of the tensors in `inputs`."""
    copies = [(tensor, tensor.detach().clone()) for tensor in _tensors(inputs)]
    yield
    expect(all(torch.equal(*pair) for pair in copies), "it must not change its inputs in place")
