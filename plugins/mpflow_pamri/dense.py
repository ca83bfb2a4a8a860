"""Dense PAMRI: one embedding for each pixel, with the pixels around it as its negatives."""

from typing import Self

import torch
from einops import rearrange
from torch import Generator, Tensor, nn
from torch.nn.functional import silu

from mpflow.data.crops import CropSource
from mpflow.protocols import NEIGHBOURS
from mpflow.toolkit import hard_bins, nmi
from mpflow_pamri.encoders import FOREGROUND, Batch, Design, Encoders, centred, preferred, run
from mpflow_pamri.objective import BINS, contrastive_loss, reconstruction_loss

MARGIN = 4  # pixels on each side of an image that get no embedding
REACH = 13  # pixels: no embedding depends on anything farther away
_FEATURES = 16
_CROP = 48
_TILE = 8  # the pixels of a tile are each other's negatives


class _Layer(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, 1, dilation, dilation)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(silu(x))


class _Contrast(nn.Module):
    """The layers that belong to one target contrast."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # Shallow and smooth: a deeper φ matches pixels better, but its gradient guides worse.
        self.target = nn.Sequential(
            nn.Conv2d(1, 32, 3, padding=1), _Layer(32), nn.SiLU(), nn.Conv2d(32, _FEATURES, 1)
        )
        self.aux_head = nn.ConvTranspose2d(width, _FEATURES, 2, 2)
        self.target_decoder, self.aux_decoder = nn.Linear(_FEATURES, 1), nn.Linear(_FEATURES, 1)


def _inner(images: Tensor) -> Tensor:
    """`(images, channels, rows, cols)` less its margin, with the channels last."""
    return images[..., MARGIN:-MARGIN, MARGIN:-MARGIN].movedim(1, -1)


def _tiles(pixels: Tensor) -> Tensor:
    return rearrange(pixels, "n (h a) (w b) c -> (n h w) (a b) c", a=_TILE, b=_TILE)


def _tissue_tiles(target: Tensor) -> Tensor:
    tissue = (_tiles(_inner(target[:, None])) > FOREGROUND).flatten(1).any(1)
    return preferred(tissue, max(int(tissue.sum()), 1))


class DenseEncoders(Encoders):
    """ψ runs once for each slice, so it has most of the weights, and sees the slices around."""

    kind = "dense-pamri"

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.aux = nn.Sequential(
            nn.Conv2d(2 * NEIGHBOURS + 1, design.width, 6, 2, 2),
            *(_Layer(design.width, dilation) for dilation in (1, 2, 1, 1)),
            nn.SiLU(),
        )
        self.contrasts = nn.ModuleList(_Contrast(design.width) for _ in design.contrasts)

    def _layers(self, contrast: str) -> _Contrast:
        layers = self.contrasts[self.design.contrasts.index(contrast)]
        assert isinstance(layers, _Contrast)
        return layers

    def inherit(self, earlier: Self) -> None:
        """A new contrast starts out as the first of the earlier ones."""
        self.aux.load_state_dict(earlier.aux.state_dict())
        known = earlier.design.contrasts
        for name in self.design.contrasts:
            nearest = earlier._layers(name if name in known else known[0])
            self._layers(name).load_state_dict(nearest.state_dict())

    def embed_target(self, slices: Tensor, contrast: str) -> Tensor:
        return _inner(run(self._layers(contrast).target, centred(slices)))

    def embed_aux(self, stack: Tensor, contrast: str) -> Tensor:
        """The stack's rows and columns must be even in number."""
        middle = stack[:, NEIGHBOURS, None]
        others = torch.cat([stack[:, :NEIGHBOURS], stack[:, NEIGHBOURS + 1 :]], 1)
        changes = (others - middle) * (others != 0)  # zero: beyond the aux's field of view
        planes = torch.cat([centred(middle[:, 0]), 8 * changes], 1)
        return _inner(run(nn.Sequential(self.aux, self._layers(contrast).aux_head), planes))

    def loss(self, batch: Batch, generator: Generator) -> Tensor:
        crops = batch.source.draw(batch.crops, (_CROP, _CROP), generator)
        target, aux = crops.target[:, NEIGHBOURS], crops.aux[:, NEIGHBOURS]
        u = self.embed_target(batch.noisy(target, generator), batch.contrast)
        w = self.embed_aux(crops.aux, batch.contrast)

        # One pixel has no histogram, so all the pairs of a crop share the crop's temperature.
        overlap = nmi(*(hard_bins(image.flatten(1), BINS) for image in (target, aux)))
        temperature = batch.objective.temperature(overlap)[:, None, None]
        temperature = temperature.repeat_interleave((u.shape[1] // _TILE) ** 2, 0)
        kept = _tissue_tiles(target)
        contrastive = contrastive_loss(_tiles(u)[kept], _tiles(w)[kept], temperature[kept])

        layers = self._layers(batch.contrast)
        decoded = layers.target_decoder(u), layers.aux_decoder(w)
        pixels = _inner(target[:, None]), _inner(aux[:, None])
        return contrastive + batch.objective.reconstruction * reconstruction_loss(decoded, pixels)

    def candidates(
        self, source: CropSource, contrast: str, generator: Generator
    ) -> tuple[Tensor, Tensor]:
        crops = source.draw(32, (_CROP, _CROP), generator)
        target = crops.target[:, NEIGHBOURS]
        u, w = self.embed_target(target, contrast), self.embed_aux(crops.aux, contrast)
        kept = _tissue_tiles(target)
        return _tiles(u)[kept], _tiles(w)[kept]
