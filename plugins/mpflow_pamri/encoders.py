"""What the patch and the dense encoders have in common."""

from abc import ABC, abstractmethod
from functools import cache
from pathlib import Path
from typing import ClassVar, Self

import attrs
import cattrs
import torch
from attrs.validators import and_, ge, le, min_len
from torch import Generator, Tensor, nn

from mpflow.data.crops import CropSource
from mpflow.toolkit import WeightsFile, network_precision, white_noise
from mpflow_pamri.objective import Objective

FOREGROUND = 0.05  # of bright tissue; the shipped weights were trained with this threshold


@attrs.frozen
class Design:
    """Stored with the weights."""

    width: int = attrs.field(validator=and_(ge(1), le(256)))
    contrasts: tuple[str, ...] = attrs.field(validator=min_len(1))  # of the targets
    aux_contrast: str


@attrs.frozen
class Batch:
    """How a training batch is made, and scored."""

    source: CropSource
    contrast: str
    crops: int
    noise: float
    objective: Objective

    def noisy(self, images: Tensor, generator: Generator) -> Tensor:
        shares = torch.rand(len(images), 1, 1, generator=generator, device=images.device)
        return images + self.noise * shares * white_noise(images, generator)


class Encoders(nn.Module, ABC):
    """φ for the target and ψ for the aux, which share nothing, each with its decoder."""

    kind: ClassVar[str]  # the guidance's name, and the weights file's

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design

    @classmethod
    @cache
    def weights(cls) -> WeightsFile[Self]:
        shipped = Path(__file__).with_name("weights")
        return WeightsFile(cls.kind, shipped, lambda table: cls(cattrs.structure(table, Design)))

    def inherit(self, earlier: Self) -> None:
        """Start from the weights of encoders of the same width."""
        self.load_state_dict(earlier.state_dict())

    @abstractmethod
    def loss(self, batch: Batch, generator: Generator) -> Tensor:
        """Eq. 6 plus λ_rec times Eq. 7, on a fresh batch."""

    @abstractmethod
    def candidates(
        self, source: CropSource, contrast: str, generator: Generator
    ) -> tuple[Tensor, Tensor]:
        """Target and aux embeddings, `(groups, pairs, features)`, to match within each group."""


def run(network: nn.Module, planes: Tensor) -> Tensor:
    """On `(images, channels, rows, cols)`, in the quickest layout and precision."""
    with network_precision(planes.device):
        return network(planes.contiguous(memory_format=torch.channels_last)).float()


def centred(images: Tensor) -> Tensor:
    """One channel of about unit size."""
    return 4 * images[:, None] - 2


def preferred(wanted: Tensor, count: int) -> Tensor:
    """The places of the first `count` that are wanted, made up with others if those are few."""
    return wanted.int().argsort(descending=True, stable=True)[:count]
