"""Random numbers that depend neither on how slices are batched nor on the device."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Generator, Tensor


def seed_of(*keys: int) -> int:
    """Unrelated seeds, however alike the keys."""
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


class SliceGenerator(Generator):
    """A generator that also holds one for each slice of a batch, which `white_noise` draws from."""

    slices: list[Generator]

    @classmethod
    def of(cls, seeds: Sequence[int], device: torch.device) -> "SliceGenerator":
        generator = cls(device)
        generator.manual_seed(seed_of(*seeds))
        generator.slices = [Generator().manual_seed(seed) for seed in seeds]
        return generator


def white_noise(like: Tensor, generator: Generator, slice_axis: int = 0) -> Tensor:
    """Standard deviation 1 in each real component."""
    if isinstance(generator, SliceGenerator) and like.shape[slice_axis] == len(generator.slices):
        shape = like.select(slice_axis, 0).shape
        parts = [torch.randn(shape, dtype=like.dtype, generator=g) for g in generator.slices]
        noise = torch.stack(parts, slice_axis).to(like.device)
    else:
        noise = torch.randn(like.shape, dtype=like.dtype, device=like.device, generator=generator)
    return noise * 2**0.5 if like.is_complex() else noise


def add_rician_noise(image: Tensor, noise: float, generator: Generator) -> Tensor:
    """The noise of a magnitude image."""
    real, imaginary = (noise * white_noise(image, generator) for _ in range(2))
    return torch.hypot(image + real, imaginary)


def draw_seed(generator: Generator) -> int:
    return int(torch.randint(2**62, (), generator=generator, device=generator.device))


def replayable(generator: Generator) -> Callable[[], Generator]:
    """Makes generators that all give the same numbers, unrelated to this one's."""
    sources = generator.slices if isinstance(generator, SliceGenerator) else [generator]
    seeds = [draw_seed(source) for source in sources]
    return lambda: SliceGenerator.of(seeds, generator.device)


@contextmanager
def seeded_layers(seed: int) -> Iterator[None]:
    """New layers draw their weights from the CPU's global generator, which is put back after."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield
