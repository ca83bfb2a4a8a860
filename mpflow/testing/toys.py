"""A small problem, and plain stand-ins for the components that are not being checked."""

from functools import cache

import attrs
import torch
from torch import Generator, Tensor
from torch.nn.functional import avg_pool2d

from mpflow.data.phantom import head_phantom
from mpflow.numerics.random import white_noise
from mpflow.protocols import (
    AuxGuidance,
    Context,
    Denoiser,
    Estimate,
    ForwardOperator,
    GuidanceLoss,
    Posterior,
    Prior,
    Sampler,
    State,
    complete,
)
from mpflow.scans.intensity import intensity_scale
from mpflow.solver.operators import measure
from mpflow.solver.planes import Plane
from mpflow.solver.problem import Guide, Method, Problem
from mpflow.solver.slabs import slabs
from mpflow.solver.solve import bind
from mpflow.solver.tiles import Tiling
from mpflow.testing.promises import Device, seeded

SHAPE = (49, 54, 3)  # odd, and even but no multiple of 4
AXIAL = Plane((2, 0, 1))
_NOISE = 0.01
_phantom = cache(head_phantom)


def volume(contrast: str, device: Device = "cpu") -> Tensor:
    """The middle of the head phantom, with bright tissue at 1."""
    data = _phantom(SHAPE, voxel=1.5)[contrast].data
    return torch.from_numpy(data / intensity_scale(data)).float().to(device)


@attrs.frozen
class ColumnPairs(ForwardOperator):
    """Averages each two columns."""

    free_axes = (2,)
    undersampling = (1.0, 2.0, 1.0)

    def forward(self, x: Tensor) -> Tensor:
        return (x[:, ::2] + x[:, 1::2]) / 2

    def adjoint(self, y: Tensor) -> Tensor:
        return y.repeat_interleave(2, 1) / 2


class Smoothing(Prior):
    def bind(self, context: Context) -> Denoiser:
        def denoise(noisy: Tensor, level: float, previous: Estimate | None = None) -> Estimate:
            smooth = avg_pool2d(noisy, 3, 1, 1, count_include_pad=False)
            rough = torch.lerp(noisy, smooth, level**2 / (level**2 + 0.01))
            return Estimate(rough / (1 + level**2))

        return denoise


class Darkening(AuxGuidance):
    def bind(self, context: Context) -> GuidanceLoss:
        return lambda slices: 1e-3 * slices.square().mean((1, 2))


class Wandering(Sampler):
    """A sampler whose result depends on its seed and on its generator."""

    steps = 4

    def start(self, posterior: Posterior, seed: Tensor) -> State:
        return State(posterior.first + 0.2 * seed, posterior.first)

    def step(self, posterior: Posterior, state: State, generator: Generator) -> State:
        image = posterior.prox(state.x, posterior.measurement, 0.5)
        return State(image + 0.02 * white_noise(image, generator), image, state.step + 1)


def _slab(aux: str, phase: complex, device: Device) -> Posterior:
    operator, guides = ColumnPairs(), (Guide(volume(aux, device), None, aux),)
    y = measure(operator, volume("t2", device) * phase, _NOISE, seeded(device))
    return next(slabs(Problem(operator, y, _NOISE, SHAPE, guides, "t2"), AXIAL, 2**62))[1]


def context(aux: str = "t1", device: Device = "cpu") -> Context:
    """Of the T2 phantom, measured by `ColumnPairs`."""
    return _slab(aux, 1.0, device).context


def posterior(sampler: Sampler, phase: complex, device: Device) -> Posterior:
    """Its slices are complex if `phase` is."""
    slab, guided = _slab("t1", phase, device), complete(Sampler, sampler).uses_guidance
    method = Method(sampler, Smoothing(), Darkening() if guided else None)
    return bind(slab, method, Tiling.of(slab, 2**62))
