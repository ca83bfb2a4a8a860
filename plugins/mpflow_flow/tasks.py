"""The random measurements that the second stage trains on."""

from typing import Any

import attrs
import numpy as np
import torch
from torch import Generator, Tensor

from mpflow.data.crops import Crops
from mpflow.protocols import NEIGHBOURS, Context, gain
from mpflow.toolkit import (
    NOISE_FLOOR,
    Plane,
    SliceOperator,
    component,
    linear_estimate,
    measure,
    seen_through,
)


@attrs.frozen
class Task:
    """A family of operators."""

    operator: dict[str, Any]
    """An operator's table, as in a recipe, for crops of (rows, cols, slices)."""
    harshest: dict[str, Any] = attrs.field(factory=dict)
    """Numbers are drawn between those of `operator` and these."""
    variants: tuple[dict[str, Any], ...] = ({},)
    """One of these changes is drawn for each batch. Its `assumed` table, if it has one, changes
    only the operator that the sampler is told of."""
    share: float = 1.0
    sizes: tuple[tuple[int, int], ...] = ((64, 64),)
    """One crop size is drawn for each batch."""
    upright: float = 0.0
    """The share of crops whose columns run from foot to head, as across axial slices."""
    soft: float = 0.0
    """The share of crops whose truth is less sharp than their aux."""
    noises: tuple[tuple[float, float], ...] = ()
    """Ranges of noise to use instead of the stage's."""
    steps: int = 4
    """Sampler steps to train through."""

    def draw(
        self, shape: tuple[int, int, int], rng: np.random.Generator, device: torch.device
    ) -> tuple[SliceOperator, SliceOperator]:
        """The operator that measures, and the one that the sampler believes in."""
        severity, seed = rng.random(), int(rng.integers(2**62))
        table = dict(self.operator)
        for key, end in self.harshest.items():
            table[key] = np.add(table[key], severity * np.subtract(end, table[key])).tolist()
        table |= self.variants[rng.integers(len(self.variants))]
        assumed = table.pop("assumed", None)

        def build(settings: dict[str, Any]) -> SliceOperator:
            generator = Generator(device).manual_seed(seed)
            operator = component("operator", settings).build(shape, generator)
            return SliceOperator(operator, Plane((2, 0, 1)))

        true = build(table)
        return true, true if assumed is None else build(table | assumed)


def measure_crops(
    crops: Crops,
    operators: tuple[SliceOperator, SliceOperator],
    noise: float,
    rng: np.random.Generator,
    generator: Generator,
) -> tuple[Tensor, Context]:
    """The middle slices' measurement, and their context as a reconstruction would have it."""
    true, assumed = operators
    truth, count = crops.target.flatten(0, 1), len(crops.target)
    y = measure(true, truth, noise, generator, rician=rng.random() < 0.5)
    told = max(noise * float(np.exp(rng.normal(0, 0.2))), NOISE_FLOOR)  # estimates err
    strength = gain(assumed, truth[:1])

    def stack(slices: Tensor) -> Tensor:
        crop = torch.arange(count, device=slices.device)[:, None]
        return slices.unflatten(0, (count, -1))[crop, crops.sources]

    first = stack(linear_estimate(assumed, y, told, strength))
    seen = stack(seen_through(assumed, crops.aux.flatten(0, 1), y, told, strength))
    context = Context("", "", first, crops.aux, seen, crops.coverage, told, strength)
    return y[..., NEIGHBOURS :: 2 * NEIGHBOURS + 1], context
