"""The second stage of training: through the sampler, on random measurements."""

from typing import Any

import attrs
import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn.functional import avg_pool2d

from mpflow.data.augment import thicken
from mpflow.data.crops import CropSource, numpy_rng
from mpflow.protocols import NEIGHBOURS, Posterior, Sampler
from mpflow.toolkit import component
from mpflow.training.loop import Schedule
from mpflow_flow.denoiser import NetworkDenoiser, Refined, contrast_labels
from mpflow_flow.network import Network
from mpflow_flow.tasks import Task, measure_crops

_LEAST_ERROR = 1e-3  # of bright tissue; the error in masked air would otherwise fall without end


def _pixel_weights(truth: Tensor) -> Tensor:
    """The outline that skull stripping leaves is no anatomy, so it counts for little."""
    interior = avg_pool2d((truth[:, None] > 0.01).float(), 5, 1, 2, count_include_pad=False) > 0.99
    weights = 0.2 + 0.8 * interior[:, 0]
    return weights / weights.mean((1, 2), keepdim=True)


def _surprise(error: Tensor, log_scale: Tensor) -> Tensor:
    """The negative log likelihood of Laplace's distribution, whose tails suit errors at edges."""
    return (error.abs() + _LEAST_ERROR) * (-log_scale).exp() + log_scale


@attrs.frozen
class UnrolledStage:
    """Learns to undo what operators and the sampler's own steps leave behind."""

    schedule: Schedule = attrs.field(factory=Schedule)
    tasks: tuple[Task, ...] = ()
    sampler: dict[str, Any] = attrs.field(factory=dict)
    """A sampler's table, as in a recipe."""
    pixels: int = 24_000
    """Pixels in a batch."""
    noises: tuple[tuple[float, float], ...] = ((0.001, 0.12),)
    """Ranges of noise, as shares of bright tissue. One is drawn, then a level log-uniformly."""
    floor: float = 1e-4
    """A squared error well below this is no longer worth lowering."""
    early_weight: float = 0.1
    """The loss on each step before the last, so that stopping early also gives a good image."""
    mark_weight: float = 0.0
    """How much more a pixel counts where a mark was planted in the scan or in the guide alone."""
    error_weight: float = 0.1
    """The loss on the predicted error, where the network has that output."""

    def loss(self, network: Network, source: CropSource, generator: Generator) -> Tensor:
        """The log of each crop's squared error: a decibel is worth the same in every task."""
        rng = numpy_rng(generator)
        shares = np.array([task.share for task in self.tasks])
        task = self.tasks[rng.choice(len(shares), p=shares / shares.sum())]
        rows, cols = task.sizes[rng.integers(len(task.sizes))]
        count = max(round(self.pixels / rows / cols), 1)
        crops = source.draw(count, (rows, cols), generator, task.upright)
        for stack in crops.target if task.soft else ():
            if rng.random() < task.soft:
                stack.copy_(thicken(stack, rng, (1.3, 3)))
        operators = task.draw((rows, cols, len(crops.target)), rng, generator.device)
        noise = float(np.exp(rng.uniform(*np.log(rng.choice(task.noises or self.noises)))))
        y, context = measure_crops(crops, operators, noise, rng, generator)

        labels = contrast_labels(network, crops.contrasts, crops.coverage)
        denoise = NetworkDenoiser(network, context, labels, refines=True)
        operator, first = operators[1], context.first
        posterior = Posterior(
            operator, y, first, first, context, denoise, None, operator.prox, operator.energy
        )
        sampler: Sampler = component("sampler", self.sampler | {"steps": task.steps})
        truth = crops.target[:, NEIGHBOURS]
        weights, losses = _pixel_weights(truth) * (1 + self.mark_weight * crops.marked), []
        state = sampler.start(posterior, torch.zeros_like(truth))
        for _ in range(task.steps):
            state = sampler.step(posterior, state, generator)
            error = (weights * (state.image - truth).square()).mean((1, 2))
            losses.append((error + self.floor).log().mean())
        early = self.early_weight * sum(losses[:-1])
        loss = (losses[-1] + early) / (1 + self.early_weight * (task.steps - 1))
        if not isinstance(state.carry, Refined) or state.carry.log_error is None:
            return loss
        surprise = _surprise((state.image - truth).detach(), state.carry.log_error).mean()
        # Only its gradient counts, so that the reported loss stays that of the image.
        return loss + self.error_weight * (surprise - surprise.detach())
