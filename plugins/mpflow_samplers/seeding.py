"""Noise-optimised seeding: choosing the noise that a sampler starts from."""

from collections.abc import Callable

import attrs
import torch
from attrs.validators import and_, ge, gt, le
from torch import Generator, Tensor

from mpflow.protocols import Posterior, Sampler, State
from mpflow.toolkit import MpflowError, advance, inner, replayable, white_noise
from mpflow_samplers.steering import PIXELS, TINY, value_and_gradient


def _trial(
    sampler: Sampler, posterior: Posterior, steps: int, generator: Generator
) -> Callable[[Tensor], State]:
    """The first steps from a seed. Their own noise is the same at every call, so that seeds
    compare fairly, and slices picked from different trials run together as they did apart."""
    replay = replayable(generator)
    return lambda seed: advance(sampler, posterior, sampler.start(posterior, seed), replay(), steps)


def _score(posterior: Posterior, image: Tensor, guidance_weight: float) -> Tensor:
    """log ‖A x − y‖ + weight·L_P of each slice. The logarithm removes the operator's scale."""
    score = (posterior.misfit(image) + TINY).log() / 2
    if posterior.guidance is None or not guidance_weight:
        return score
    loss = posterior.guidance(image).reshape(len(score), -1, 1).mean(1, keepdim=True)
    return score + guidance_weight * loss


@attrs.frozen
class BestOf:
    """Runs several seeds for a few steps, and keeps for each slice the one that fits best."""

    seeds: int = attrs.field(default=16, validator=ge(1))
    """How many to try."""
    steps: int = attrs.field(default=5, validator=ge(1))
    """The sampler's steps before a seed is judged."""
    guidance_weight: float = attrs.field(default=0.0, validator=ge(0))
    """Seeds are ranked by log ‖A x̂ − y‖ plus this times the guidance's loss."""

    def seed(self, sampler: Sampler, posterior: Posterior, generator: Generator) -> State:
        run = _trial(sampler, posterior, self.steps, generator)
        best, least = posterior.first, torch.tensor(torch.inf, device=generator.device)
        for _ in range(self.seeds):
            seed = white_noise(posterior.first, generator)
            score = _score(posterior, run(seed).image, self.guidance_weight)
            best, least = seed.where(score < least, best), score.minimum(least)
        return run(best)


@attrs.frozen
class GradientSeed:
    """Gradient steps on the seed, through the sampler's first steps. The seed keeps its norm."""

    iterations: int = attrs.field(default=10, validator=ge(1))
    """Gradient steps."""
    steps: int = attrs.field(default=1, validator=ge(1))
    """The sampler's steps before the seed is judged. Memory grows with them."""
    rate: float = attrs.field(default=0.05, validator=and_(gt(0), le(1)))
    """The first gradient step's length, as a share of the seed's. It falls linearly."""
    guidance_weight: float = attrs.field(default=0.0, validator=ge(0))
    """The loss is log ‖A x̂ − y‖ plus this times the guidance's loss."""

    def seed(self, sampler: Sampler, posterior: Posterior, generator: Generator) -> State:
        run = _trial(sampler, posterior, self.steps, generator)

        def objective(seed: Tensor) -> tuple[Tensor, Tensor]:
            image = run(seed).image
            if not image.requires_grad:
                raise MpflowError(
                    f"the sampler's result after {self.steps} step(s) does not depend on its seed; "
                    "raise seeder.steps, or add --set seeder=none"
                )
            return image, _score(posterior, image, self.guidance_weight)

        seed = white_noise(posterior.first, generator)
        radius = inner(seed, seed, PIXELS).sqrt()

        def on_sphere(x: Tensor) -> Tensor:
            return x * radius / (inner(x, x, PIXELS) + TINY).sqrt()

        for done in range(self.iterations):
            _, gradient = value_and_gradient(objective, seed)
            seed = on_sphere(seed - self.rate * (1 - done / self.iterations) * on_sphere(gradient))
        return run(seed)
