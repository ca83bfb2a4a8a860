"""A deepinv physics as an operator. deepinv itself is never imported."""

from math import prod
from typing import Any, Literal

import attrs
import torch
from attrs.validators import in_
from torch import Tensor

from mpflow.errors import MpflowError
from mpflow.numerics.fourier import outermost, rayleigh_noise
from mpflow.protocols import ForwardOperator, Measured
from mpflow.scans.geometry import regrid
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.noise import image_noise
from mpflow.scans.types import Image, Scan, Shape, Stacks

Layout = Literal["slices", "batch", "volume"]


@attrs.frozen(eq=False)
class PhysicsOperator(ForwardOperator):
    """A deepinv physics on volumes. Its measurement has deepinv's batch axis last."""

    physics: Any
    layout: Layout
    two_channels: bool
    example: Any  # of what the physics gives: a tensor, or a TensorList from a stack of them
    sampled: Tensor | int = 1
    free_axes: tuple[int, ...] = ()

    def measure(self, x: Tensor) -> Any:
        """The measurement as deepinv has it."""
        channels = torch.stack([x.real, (x + 0j).imag]) if self.two_channels else x[None]
        return self.physics.A(channels[None] if self.layout == "volume" else channels.movedim(3, 0))

    def forward(self, x: Tensor) -> Tensor:
        y = self.measure(x)
        if not isinstance(y, Tensor):
            return torch.cat([part.flatten(1) for part in y], 1).T[:, None]
        y = torch.complex(y[:, 0], y[:, 1]) if self.two_channels else y
        return y.movedim(0, -1)

    def adjoint(self, y: Tensor) -> Tensor:
        batch: Any = y.movedim(-1, 0)
        if not isinstance(self.example, Tensor):
            shapes = [part.shape[1:] for part in self.example]
            parts = zip(batch.flatten(1).split([prod(s) for s in shapes], 1), shapes, strict=True)
            batch = type(self.example)([part.unflatten(1, shape) for part, shape in parts])
        elif self.two_channels:
            batch = torch.stack([batch.real, batch.imag], 1)
        x = self.physics.A_adjoint(batch)
        channels = x[0] if self.layout == "volume" else x.movedim(0, 3)
        return torch.complex(*channels) if self.two_channels else channels[0].real


@attrs.frozen(eq=False)
class DeepinvPhysics:
    """Any `deepinv.physics.LinearPhysics` of one-channel images, or of complex ones."""

    physics: Any
    shape: Shape
    """Of the sharp volume: (rows, cols, slices)."""
    layout: Layout = attrs.field(default="slices", validator=in_(("slices", "batch", "volume")))
    """A 2-D physics for every slice alike; one with parameters for each slice; or a 3-D one."""
    two_channels: bool = False
    """Its images and measurements hold real and imaginary parts, as in deepinv's MRI."""

    def build(self, shape: Shape, generator: torch.Generator) -> PhysicsOperator:
        free = (2,) if self.layout == "slices" else ()
        operator = PhysicsOperator(self.physics, self.layout, self.two_channels, None, 1, free)
        rows, cols, slices = shape
        depth = 1 if self.layout == "slices" else slices
        probe = torch.randn(rows, cols, depth, generator=generator, device=generator.device)
        try:
            example = operator.measure(probe)
        except (RuntimeError, ValueError, AssertionError, IndexError) as error:
            raise MpflowError(f"the physics cannot measure a volume of {shape}: {error}") from error
        if self.layout == "slices" and isinstance(example, Tensor) and len(example) > 1:
            raise MpflowError('the physics has parameters for each slice; pass layout="batch"')
        return attrs.evolve(operator, example=example, sampled=operator.forward(probe) != 0)

    def explain(self, scan: Scan, device: torch.device) -> Measured:
        if isinstance(scan, Stacks):
            raise MpflowError(f"{scan.source}: a deepinv physics takes one scan, not several")
        operator = self.build(self.shape, torch.Generator(device))
        wanted = operator.forward(torch.zeros(self.shape, device=device))
        y = torch.from_numpy(scan.data).to(device)
        if y.squeeze().shape != wanted.squeeze().shape or y.is_complex() != wanted.is_complex():
            gives, holds = (f"{t.dtype} of {tuple(t.squeeze().shape)}" for t in (wanted, y))
            raise MpflowError(f"{scan.source}: it holds {holds}, but the physics gives {gives}")
        y = y.reshape(wanted.shape)
        scale = intensity_scale(operator.interpolate(y).abs().cpu().numpy())
        if isinstance(scan, Image):
            affine = regrid(scan.affine, scan.data.shape, self.shape)
            return Measured(operator, y, image_noise(scan.data), scale, self.shape, affine)
        # An image has little signal in the outermost tenth of its k-space.
        outer = outermost(torch.tensor(scan.mask).movedim(2, 0), 0.1).movedim(0, 2)
        noise = rayleigh_noise(torch.from_numpy(scan.data).masked_select(outer))
        return Measured(operator, y, noise, scale, self.shape, scan.affine)
