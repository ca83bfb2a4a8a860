"""DynamicDPS (Kim et al. 2025, arXiv 2503.01075)."""

from collections.abc import Callable

import attrs
import torch
from attrs.validators import ge, gt
from torch import Generator, Tensor

from mpflow.protocols import Posterior, State
from mpflow.toolkit import advance, inner, white_noise
from mpflow_samplers.likeness import edge_mismatch, patch_dissimilarity
from mpflow_samplers.schedules import Geometric, ancestral
from mpflow_samplers.steering import (
    PIXELS,
    TINY,
    data_loss,
    squared_operator_norm,
    step_size,
    value_and_gradient,
)
from mpflow_samplers.total_variation import DirectionalTV

_BINS = 20  # starting steps that are tried, spread evenly over the schedule, as in DynamicDPS
_DECREASE, _CURVATURE, _SHRINK, _TRIALS = 1e-3, 0.8, 0.75, 10  # DynamicDPS's own line search


def wolfe_step(
    loss: Callable[[Tensor], Tensor], x: Tensor, value: Tensor, gradient: Tensor, size: Tensor
) -> Tensor:
    """Shrinks each slice's step until the loss falls enough, and does not rise steeply there.

    Wolfe's other condition rejects short steps. It is left out, since shrinking cannot meet it.
    """
    slope = inner(gradient, gradient, PIXELS).sum_to_size(value.shape)
    for _ in range(_TRIALS):
        trial, turned = value_and_gradient(lambda v: (loss(v),) * 2, x - size * gradient)
        rising = -inner(turned, gradient, PIXELS).sum_to_size(value.shape)
        good = (trial <= value - _DECREASE * size * slope) & (rising <= _CURVATURE * slope)
        if (good | (size == 0)).all():
            break
        size = size.where(good, _SHRINK * size)
    return size


@attrs.frozen(eq=False)
class _Carry:
    norm: Tensor  # ‖A‖²
    begins: Tensor  # the step at which each slice joins
    least: Tensor  # the misfit of each slice's best estimate


@attrs.frozen
class DynamicDPS(Geometric):
    """DPS from a first estimate, at a level chosen for each slice, with a line search."""

    steps: int = attrs.field(default=100, validator=ge(1))
    """Steps of the whole schedule. Those before a slice's own start are skipped."""
    level: float = attrs.field(default=1.0, validator=gt(0))
    """The schedule's first noise level."""
    estimate: DirectionalTV = attrs.field(factory=DirectionalTV)
    """Makes the first estimate. It uses the guide, if there is one."""
    tolerance: float = attrs.field(default=1.1, validator=gt(0))
    """Start where the denoiser leaves this many times the first estimate's residual."""
    strength: float = attrs.field(default=0.3, validator=gt(0))
    """The line search's first step, as a multiple of what the operator's norm calls for."""
    edge_weight: float = attrs.field(default=0.5, validator=ge(0))
    """On the mismatch of Sobel magnitudes."""
    ssim_weight: float = attrs.field(default=0.1, validator=ge(0))
    """On 1 − SSIM."""

    uses_guidance = False

    def _loss(self, posterior: Posterior, clean: Tensor, norm: Tensor) -> Tensor:
        """Edges and SSIM compare interpolations, as a measurement need not be an image."""
        seen = posterior.operator.interpolate(posterior.operator.forward(clean))
        pair = [x.abs() if x.is_complex() else x for x in (seen, posterior.interpolated)]
        edges = (norm * edge_mismatch(*pair).sum_to_size(norm.shape) + TINY).sqrt()
        ssim = patch_dissimilarity(*pair).sum_to_size(norm.shape) * len(norm) / len(clean)
        misfit = data_loss(posterior, clean, squared=False)
        return misfit + self.edge_weight * edges + self.ssim_weight * ssim

    def start(self, posterior: Posterior, seed: Tensor) -> State:
        tv, unused = self.estimate, torch.Generator(seed.device)
        first = advance(tv, posterior, tv.start(posterior, seed), unused, tv.steps).image
        bins = sorted({index * self.steps // _BINS for index in range(_BINS)})
        noisy = ((first + s * seed.detach(), s) for s in map(self.level_at, bins))
        table = torch.stack([posterior.misfit(posterior.denoise(*pair).image) for pair in noisy])
        nearest = (table.sqrt() - self.tolerance * posterior.misfit(first).sqrt()).abs().argmin(0)
        begins = nearest.new_tensor(bins)[nearest]
        levels = table.new_tensor([self.level_at(step) for step in bins])[nearest]
        carry = _Carry(squared_operator_norm(posterior), begins, torch.full_like(levels, torch.inf))
        return State(first + levels * seed, first, carry=carry)

    def step(self, posterior: Posterior, state: State, generator: Generator) -> State:
        carry, level, lower = state.carry, self.level_at(state.step), self.level_at(state.step + 1)
        active = carry.begins <= state.step
        if not active.any():
            white_noise(state.x, generator)  # a slice's noise must not depend on when others join
            return attrs.evolve(state, step=state.step + 1)

        def objective(x: Tensor) -> tuple[Tensor, Tensor]:
            clean = posterior.denoise(x, level).image
            return clean, self._loss(posterior, clean, carry.norm)

        clean, gradient = value_and_gradient(objective, state.x)
        value = self._loss(posterior, clean.detach(), carry.norm)
        size = active * self.strength * step_size(posterior, carry.norm, False)
        size = wolfe_step(lambda x: objective(x)[1], state.x.detach(), value, gradient, size)
        x = ancestral(state.x, clean, level, lower, generator) - size * gradient
        misfit = posterior.misfit(clean.detach())
        better = active & (misfit < carry.least)
        carry = attrs.evolve(carry, least=misfit.where(better, carry.least))
        best = clean.where(better, state.image)
        return State(x.where(active, state.x), best, state.step + 1, carry)
