"""Total variation, and its directional form (Ehrhardt and Betcke 2016). Neither needs a prior."""

import attrs
import torch
from attrs.validators import ge, gt
from torch import Generator, Tensor

from mpflow.protocols import Posterior, Sampler, State
from mpflow.toolkit import Box, batch_pixels, boxes_around, signal_cells
from mpflow_samplers.differences import Axes, add_divergence, dot, edge_normals, gradient

_RELAXATION = 1.8  # Eckstein and Bertsekas 1992; ADMM converges for any value below 2
_HALO = 2  # slices that a block shares with each neighbour, to hide seams; chosen by trial


@attrs.frozen(eq=False)
class _Block:
    """A part of the head small enough for the cache. Outside all blocks the image is zero."""

    tile: Box
    reach: Box  # the tile and its halo
    normals: Tensor | None
    dual: Tensor
    flux: Tensor  # (I − ξξᵀ)·dual


@attrs.frozen
class TotalVariation(Sampler):
    """argmin ½‖A x − y‖² + λ·Σ|∇x| by ADMM, with the operator's exact data step."""

    steps: int = attrs.field(default=35, validator=ge(1))
    weight: float = attrs.field(default=0.2, validator=gt(0))
    """λ over σ·‖A 1‖/‖1‖, so that it follows the noise and the operator."""
    threshold: float = attrs.field(default=0.035, validator=gt(0))
    """λ over ADMM's penalty. It changes how fast ADMM converges, but not its result."""
    inner_steps: int = attrs.field(default=2, validator=ge(1))
    """Steps on the penalty's dual for each data step. More help if the data step is slow."""
    nonnegative: bool = True
    """Keep a real image at or above zero."""
    whole_volume: bool = False
    """Take differences across slices too, which needs all of them in memory at once."""

    uses_prior = False
    uses_guidance = False

    @property
    def _axes(self) -> Axes:
        return (0, 1, 2) if self.whole_volume else (1, 2)

    def _normals(self, posterior: Posterior, box: Box) -> Tensor | None:
        return None

    def start(self, posterior: Posterior, seed: Tensor) -> State:
        x, halo, blocks = posterior.first, _HALO * self.whole_volume, []
        signal = signal_cells(posterior.interpolated, posterior.noise)
        for tile in boxes_around(signal, x.shape, 3 * batch_pixels(x.device)):
            reach = slice(max(tile[0].start - halo, 0), tile[0].stop + halo), *tile[1:]
            dual = x.new_zeros(()).expand(len(self._axes), *x[reach].shape)
            blocks.append(_Block(tile, reach, self._normals(posterior, reach), dual, dual))
        return State(x, x, carry=blocks)

    def _primal(self, noisy: Tensor, flux: Tensor) -> Tensor:
        smooth = add_divergence(noisy, flux, self._axes)
        return smooth.clamp_(min=0) if self.nonnegative and not smooth.is_complex() else smooth

    def _denoise(self, noisy: Tensor, block: _Block) -> tuple[Tensor, _Block]:
        """Projected gradient steps on the dual of TV denoising, resumed from the last call."""
        normals, dual, flux = block.normals, block.dual, block.flux
        rate = 1 / (4 * len(self._axes))  # 1 / ‖∇‖²
        for _ in range(self.inner_steps):
            field = gradient(self._primal(noisy, flux), self._axes)
            if normals is not None:
                field.addcmul_(normals, dot(normals, field), value=-1)
            dual = torch.add(dual, field, alpha=rate, out=field)
            length = dot(dual.conj(), dual).real.clamp_(min=self.threshold**2)
            flux = dual.mul_(length.rsqrt_().mul_(self.threshold))
            if normals is not None:
                flux = dual.addcmul(normals, dot(normals, dual), value=-1)
        return self._primal(noisy, flux), attrs.evolve(block, dual=dual, flux=flux)

    def step(self, posterior: Posterior, state: State, generator: Generator) -> State:
        """ADMM in its Douglas–Rachford form, which keeps one image between steps."""
        reflected, blocks = -state.x, []
        for before in state.carry:
            smooth, block = self._denoise(state.x[before.reach], before)
            own, halo = reflected[block.tile], block.tile[0].start - block.reach[0].start
            own.add_(smooth.narrow(0, halo, len(own)), alpha=2)
            blocks.append(block)
        penalty = self.weight * posterior.noise * posterior.context.gain**0.5 / self.threshold
        fitted = posterior.prox(reflected, posterior.measurement, penalty)
        x = reflected.lerp_(fitted, 2).lerp_(state.x, 1 - _RELAXATION / 2)
        return State(x, fitted, state.step + 1, blocks)


@attrs.frozen
class DirectionalTV(TotalVariation):
    """The penalty is λ·Σ|(I − ξξᵀ)∇x|: an edge is cheap where the guide has a parallel one."""

    edge: float = attrs.field(default=0.06, validator=gt(0))
    """η in ξ = ∇g / √(|∇g|² + η²): the step in the guide g that begins to count as an edge."""

    def _normals(self, posterior: Posterior, box: Box) -> Tensor | None:
        aux, coverage = posterior.context.aux[box], posterior.context.coverage[box]
        if not coverage.any():
            return None
        return edge_normals(aux, coverage, self.edge, self._axes).to(posterior.first.dtype)
