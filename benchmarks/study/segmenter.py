"""A small lesion segmenter for Dice. It sees one contrast, and is trained on true images only."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import attrs
import numpy as np
import torch
from einops import rearrange
from torch import Generator, Tensor, nn
from torch.nn import functional as F

from benchmarks.study.keys import key_of
from benchmarks.study.subjects import Files, load_subject
from mpflow.data.augment import shade
from mpflow.errors import MpflowError
from mpflow.numerics.device import network_precision
from mpflow.protocols import TrainingJob
from mpflow.training.loop import Schedule, fit

_WIDTHS = 16, 32, 48, 64  # at 2, 4, 8 and 16 voxels to a feature
_BATCH, _CROP = 8, 128


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Segmenter(nn.Module):
    """A U-Net from slices, with bright tissue at 1, to the logit of lesion."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(_convolution(before, width, 2), _convolution(width, width))
            for before, width in zip((1, *_WIDTHS), _WIDTHS, strict=False)
        )
        self.up = nn.ModuleList(map(_convolution, _WIDTHS[:0:-1], _WIDTHS[-2::-1]))
        self.head = nn.Conv2d(_WIDTHS[0], 1, 3, padding=1)

    def forward(self, slices: Tensor) -> Tensor:
        x, skips = slices[:, None].clamp(0, 2), []
        for block in self.down:
            skips.append(x := block(x))
        for block, skip in zip(self.up, skips[-2::-1], strict=True):
            x = F.interpolate(block(x), skip.shape[2:]) + skip
        return F.interpolate(self.head(x).float(), slices.shape[1:], mode="bilinear")[:, 0]

    @torch.no_grad()
    def labels(self, volume: Tensor) -> Tensor:
        """The mean over a slice and its left-right mirror image."""
        slices = rearrange(volume, "rows cols slices -> slices rows cols")
        logits = self(slices) + self(slices.flip(1)).flip(1)
        return rearrange(logits > 0, "slices rows cols -> rows cols slices").int()


def _lesion_slices(files: Files) -> Tensor:
    """(slices, 2, rows, cols): the image and its labels, at least a crop in size."""
    subject = load_subject(files)
    areas = subject.lesion.sum((0, 1))
    subject = subject.through_lesion(int((areas > areas.max() / 10).sum()) or 1)
    pair = torch.from_numpy(np.stack([subject.truth.data / subject.peak, subject.lesion]))
    rows, cols = (max(_CROP - size, 0) for size in pair.shape[1:3])
    return F.pad(pair.permute(3, 0, 1, 2).half(), (0, cols, 0, rows))


def _example(heads: Sequence[Tensor], rng: np.random.Generator) -> Tensor:
    head = heads[int(rng.integers(len(heads)))]
    index, top, left = rng.integers([len(head), *(size - _CROP + 1 for size in head.shape[2:])])
    crop = head[index, :, top : top + _CROP, left : left + _CROP].float()
    crop = crop.flip([axis for axis in (1, 2) if rng.random() < 0.5])
    return torch.cat([shade(crop[:1].clamp(min=0), rng), crop[1:]])


def train_segmenter(subjects: Sequence[Files], schedule: Schedule, job: TrainingJob) -> Segmenter:
    """Goes on from its checkpoint, so a finished one is only loaded."""
    if not subjects:
        raise MpflowError("the segmenter needs training subjects other than the evaluated ones")

    @cache
    def heads() -> list[Tensor]:
        return [_lesion_slices(files) for files in subjects]

    def loss(generator: Generator) -> Tensor:
        rng = np.random.default_rng(generator.initial_seed())
        batch = torch.stack([_example(heads(), rng) for _ in range(_BATCH)]).to(job.device)
        slices, lesion = batch.unbind(1)
        with network_precision(job.device):
            logits = network(slices)
        found = logits.sigmoid()
        overlap = (2 * (found * lesion).sum() + 1) / (found.sum() + lesion.sum() + 1)
        return F.binary_cross_entropy_with_logits(logits, lesion) + 1 - overlap

    with torch.random.fork_rng([]):  # layers draw their first weights from the global generator
        torch.manual_seed(job.seed)
        network = Segmenter()
    data: list[list[Path]] = [[*files.scans, files.labels] for files in subjects]
    key = key_of(data, attrs.asdict(schedule), _WIDTHS, _BATCH, _CROP)
    fit(network, loss, schedule, job, f"segmenter-{key}")
    return network.cpu()
