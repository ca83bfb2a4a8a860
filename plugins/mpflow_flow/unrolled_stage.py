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
from mpflow_flow.denoiser import NetworkDenoiser, contrast_labels
from mpflow_flow.network import Network
from mpflow_flow.tasks import Task, measure_crops


def _pixel_weights(truth: Tensor) -> Tensor:
    """The outline that skull stripping leaves is no anatomy, so it counts for little."""
    interior = avg_pool2d((truth[:, None] > 0.01).float(), 5, 1, 2, count_include_pad=False) > 0.99
    weights = 0.2 + 0.8 * interior[:, 0]
    return weights / weights.mean((1, 2), keepdim=True)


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
        weights, losses = _pixel_weights(truth), []
        state = sampler.start(posterior, torch.zeros_like(truth))
        for _ in range(task.steps):
            state = sampler.step(posterior, state, generator)
            error = (weights * (state.image - truth).square()).mean((1, 2))
            losses.append((error + self.floor).log().mean())
        early = self.early_weight * sum(losses[:-1])
        return (losses[-1] + early) / (1 + self.early_weight * (task.steps - 1))
