"""PAMRI's objective: Eq. 6 and 7 of Kim et al. 2026."""

import attrs
import torch
from attrs.validators import ge, gt
from torch import Tensor
from torch.nn.functional import normalize

BINS = 8  # of the histograms behind a temperature


def contrastive_loss(target: Tensor, aux: Tensor, temperature: Tensor) -> Tensor:
    """Eq. 6, for embeddings `(..., pairs, features)`. Each leading index is a batch of its own.

    `temperature` broadcasts to `(..., 2·pairs, 2·pairs)`, with the targets first.
    """
    pairs = target.shape[-2]
    both = normalize(torch.cat([target, aux], -2), dim=-1)
    logits = both @ both.mT / temperature
    logits.diagonal(0, -2, -1).fill_(-torch.inf)  # nothing is its own negative
    chances = logits.log_softmax(-1)
    return -(chances.diagonal(pairs, -2, -1) + chances.diagonal(-pairs, -2, -1)).mean() / 2


def reconstruction_loss(decoded: tuple[Tensor, Tensor], patches: tuple[Tensor, Tensor]) -> Tensor:
    """Eq. 7 over the pixels in a patch, so that its weight suits any patch size."""
    return (decoded[0] - patches[0]).abs().mean() + (decoded[1] - patches[1]).abs().mean()


@attrs.frozen
class Objective:
    """The constants of Eq. 6 and 7."""

    coldest: float = attrs.field(default=0.05, validator=gt(0))
    """τ_min: the temperature of two patches whose NMI is 1."""
    warmest: float = attrs.field(default=0.15, validator=gt(0))
    """τ_max: the temperature of two patches whose NMI is 0."""
    reconstruction: float = attrs.field(default=0.1, validator=ge(0))
    """λ_rec: the weight of Eq. 7."""

    def temperature(self, nmi: Tensor) -> Tensor:
        return self.coldest + (self.warmest - self.coldest) * (1 - nmi)
