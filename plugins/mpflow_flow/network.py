"""A small U-Net that carries its features from one sampler step to the next."""

from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args

import attrs
import cattrs
import torch
from einops import rearrange
from torch import Tensor, nn

from mpflow.toolkit import ANY, WeightsFile

_CONTEXT, _CUES = 14, 6  # planes that stay the same at every step, and more with guide cues
_OUTPUTS, _GAINS = 3, 4  # planes that come out, and likewise
CONDITIONS = 3  # the step's level, the measurement's noise and the operator's gain
_EMBEDDING = 96
_OUTPUT_SCALE = 0.25  # With a larger one, each step of the optimiser changes the result too much.


@attrs.frozen
class Architecture:
    """The network's size, stored with its weights."""

    widths: tuple[int, ...] = (48, 96, 128)
    """Channels at a half, a quarter and an eighth of the resolution, and so on."""
    contrasts: tuple[str, ...] = (ANY, "t1", "t2", "flair")
    """The contrasts that it is told apart."""
    depths: tuple[int, ...] = ()
    """Residual blocks at each level, beyond the two that it always has."""
    guide_cues: bool = False
    """It is shown how the scan follows the guide, and can shift the guide's detail."""
    predicts_error: bool = False
    """Its last output is the log of each pixel's expected error."""

    @property
    def stride(self) -> int:
        """The sizes of its inputs must be multiples of this."""
        return 2 ** len(self.widths)

    def depth(self, level: int) -> int:
        return self.depths[level] if level < len(self.depths) else 0


def _fold(planes: Tensor) -> Tensor:
    """2×2 pixels into channels, laid out channels-last."""
    return nn.functional.pixel_unshuffle(planes, 2).contiguous(memory_format=torch.channels_last)


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class _Block(nn.Module):
    def __init__(self, width: int, idle: bool = False) -> None:
        """An `idle` block starts out as the identity."""
        super().__init__()
        self.first, self.second = _conv(width, width), _conv(width, width)
        for parameter in self.second.parameters() if idle else ():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(x)


class Network(nn.Module):
    """No normalisation layers, so a pixel depends on its surroundings alone."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        widths, labels = architecture.widths, len(architecture.contrasts)
        self.target_label = nn.Embedding(labels, _EMBEDDING)
        self.aux_label = nn.Embedding(labels + 1, _EMBEDDING)  # row 0: there is no aux
        self.conditions = nn.Linear(CONDITIONS, _EMBEDDING)
        self.modulation = nn.Sequential(
            nn.SiLU(),
            nn.Linear(_EMBEDDING, _EMBEDDING),
            nn.SiLU(),
            nn.Linear(_EMBEDDING, 3 * sum(widths)),
        )
        self.trust = nn.Sequential(nn.Linear(CONDITIONS, 32), nn.SiLU(), nn.Linear(32, 1))
        self.context = _conv(4 * (_CONTEXT + _CUES * architecture.guide_cues), widths[0])
        steps = list(pairwise(widths))
        self.enter = nn.ModuleList(
            [_conv(8, widths[0]), *(nn.Conv2d(a, b, 2, 2) for a, b in steps)]
        )
        self.encode = nn.ModuleList(map(_Block, widths))
        self.rise = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in steps)
        self.decode = nn.ModuleList(map(_Block, widths))
        outputs = _OUTPUTS + _GAINS * architecture.guide_cues + architecture.predicts_error
        self.head = _conv(widths[0], 4 * outputs)
        self.deepen = nn.ModuleList(
            nn.Sequential(*(_Block(width, idle=True) for _ in range(architecture.depth(level))))
            for level, width in enumerate(widths)
        )
        for last in (self.modulation[-1], self.trust[-1], self.head):
            for parameter in last.parameters():
                nn.init.zeros_(parameter)
        self.to(memory_format=torch.channels_last)

    def encode_context(self, planes: Tensor) -> Tensor:
        """Features of what stays the same at every step."""
        return self.context(_fold(planes))

    def forward(
        self,
        planes: Tensor,
        context: Tensor,
        labels: Tensor,
        conditions: Tensor,
        carried: list[Tensor] | None,
    ) -> tuple[Tensor, list[Tensor]]:
        """From two planes to the outputs, with the features for the next step."""
        embedding = self.target_label(labels[:, 0]) + self.aux_label(labels[:, 1])
        modulation = self.modulation(0.5 * embedding + self.conditions(conditions))
        controls = modulation[..., None, None].split([3 * w for w in self.architecture.widths], 1)
        x, skips = _fold(planes), []
        for level, control in enumerate(controls):
            scale, shift, keep = control.chunk(3, 1)
            x = self.enter[level](x)
            if level == 0:
                x = x.add_(context)
            x = torch.addcmul(shift, x, 1 + scale)
            if carried is not None:
                x = torch.addcmul(x, carried[level], torch.sigmoid(keep - 1))
            x = self.encode[level](x)
            skips.append(x)
        features: list[Tensor] = []
        for level, x in reversed(list(enumerate(skips))):
            merged = self.rise[level](features[0]).add_(x) if features else x
            features.insert(0, self.decode[level](self.deepen[level](merged)))
        output = rearrange(self.head(features[0]), "n (c a b) h w -> c n (h a) (w b)", a=2, b=2)
        return _OUTPUT_SCALE * output.float(), features


Stage = Literal["flow", "unrolled"]
_FOLDER = Path(__file__).with_name("weights")
WEIGHTS = {
    stage: WeightsFile(stage, _FOLDER, lambda table: Network(cattrs.structure(table, Architecture)))
    for stage in get_args(Stage)
}
