"""PAMRI as published: one embedding for each 32 × 32 patch."""

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import grid_sample, interpolate

from mpflow.data.crops import CropSource
from mpflow.protocols import NEIGHBOURS
from mpflow.toolkit import hard_bins, pairwise_nmi
from mpflow_pamri.encoders import FOREGROUND, Batch, Design, Encoders, centred, preferred, run
from mpflow_pamri.objective import BINS, contrastive_loss, reconstruction_loss
from mpflow_pamri.resnet import resnet18

PATCH = 32
_FEATURES = 128
_COPIES = 4  # of each crop, warped differently: negatives that differ only in fine anatomy
_WARP = 2.5  # pixels, at each of 3 × 3 control points
_MARGIN = 4  # pixels around a patch, for the warp to draw on
_CANDIDATES = 256  # patches among which retrieval must find the right one


def _decoder() -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(_FEATURES, 256),
        nn.Unflatten(1, (16, 4, 4)),
        nn.ReLU(),
        nn.ConvTranspose2d(16, 16, 2, 2),
        nn.ReLU(),
        nn.ConvTranspose2d(16, 1, 4, 4),
        nn.Flatten(0, 1),
    )


def _foreground_pairs(source: CropSource, count: int, size: int, generator: Generator) -> Tensor:
    """`(count, 2, size, size)`: the target, then the aux."""
    crops = source.draw(count + count // 5, (size, size), generator)
    pairs = torch.stack([crops.target[:, NEIGHBOURS], crops.aux[:, NEIGHBOURS]], 1)
    return pairs[preferred((pairs[:, 1] > FOREGROUND).float().mean((1, 2)) > 0.5, count)]


def _warped(pairs: Tensor, generator: Generator) -> Tensor:
    """The middle patch of each pair, with one smooth warp for both of its contrasts."""
    controls = torch.randn(len(pairs), 2, 3, 3, generator=generator, device=pairs.device)
    moves = interpolate(_WARP * controls, PATCH, mode="bicubic", align_corners=True)
    steps = torch.arange(PATCH, device=pairs.device) - (PATCH - 1) / 2
    points = torch.stack(torch.meshgrid(steps, steps, indexing="xy")) + moves
    grid = points.movedim(1, -1) * 2 / pairs.shape[-1]
    return grid_sample(pairs, grid, "bilinear", "reflection", align_corners=False)


class PatchEncoders(Encoders):
    """Two ResNet18s. One serves every target contrast that it was trained on."""

    kind = "pamri"

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.target, self.aux = (resnet18(design.width, _FEATURES) for _ in range(2))
        self.target_decoder, self.aux_decoder = _decoder(), _decoder()

    def embed_target(self, patches: Tensor) -> Tensor:
        return run(self.target, centred(patches))

    def embed_aux(self, patches: Tensor) -> Tensor:
        return run(self.aux, centred(patches))

    def loss(self, batch: Batch, generator: Generator) -> Tensor:
        pairs = _foreground_pairs(batch.source, batch.crops, PATCH + 2 * _MARGIN, generator)
        target, aux = _warped(pairs.repeat(_COPIES, 1, 1, 1), generator).unbind(1)
        u = self.embed_target(batch.noisy(target, generator))
        w = self.embed_aux(aux)
        overlap = pairwise_nmi(hard_bins(torch.cat([target, aux]).flatten(1), BINS))
        contrastive = contrastive_loss(u, w, batch.objective.temperature(overlap))
        errors = reconstruction_loss((self.target_decoder(u), self.aux_decoder(w)), (target, aux))
        return contrastive + batch.objective.reconstruction * errors

    def candidates(
        self, source: CropSource, contrast: str, generator: Generator
    ) -> tuple[Tensor, Tensor]:
        target, aux = _foreground_pairs(source, _CANDIDATES, PATCH, generator).unbind(1)
        return self.embed_target(target)[None], self.embed_aux(aux)[None]
