"""SHAFE, the hallucination score of the paper's authors (HalluGen)."""

from functools import partial
from typing import Any

import attrs
import torch
from attrs.validators import gt
from torch import Tensor
from torch.nn import functional as F

from mpflow.protocols import Comparison
from mpflow.toolkit import MpflowError, choose_device
from mpflow_metrics.backbones import timm_network
from mpflow_metrics.slicewise import over_slices

_FRAME, _INPUT = 256, 224  # the sizes that it is defined at, and that the network sees
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's
_resize = partial(F.interpolate, mode="bilinear")


def low_pass(squares: Tensor, radius: float) -> Tensor:
    """Keep the frequencies of at most `radius` cycles across the image."""
    side = squares.shape[-1]
    cycles = (torch.fft.fftfreq(side, device=squares.device) * side).round()
    kept = cycles[:, None] ** 2 + cycles[: side // 2 + 1] ** 2 <= radius**2
    return torch.fft.irfft2(torch.fft.rfft2(squares) * kept, (side, side))


@attrs.frozen
class Shafe:
    """Feature distance at the worst places of each slice: invented structure. Lower is better."""

    backbone: str = "timm/resnetaa50d.d_in12k"
    """A timm model's Hugging Face repository or folder. Scores compare only within one backbone."""
    radius: float = attrs.field(default=60.0, validator=gt(0))
    """Of the low-pass that hides noise, in cycles across the 256-voxel frame."""
    temperature: float = attrs.field(default=0.02, validator=gt(0))
    """Of the softmax over positions. Small takes the worst position; large takes the mean."""
    device: str | None = None
    """By default CUDA, if there is one."""

    def score(self, comparison: Comparison) -> float:
        return self.score_and_map(comparison)[0]

    def score_and_map(self, comparison: Comparison) -> tuple[float, Tensor]:
        device = choose_device(self.device)
        network = timm_network(self.backbone, device)
        if not hasattr(network, "forward_intermediates"):
            raise MpflowError(f"the backbone {self.backbone} does not give its stages' features")
        return over_slices(comparison, partial(self._slices, network), device, _INPUT**2)

    def _features(self, network: Any, squares: Tensor) -> Tensor:
        mean, std = (squares.new_tensor(values)[:, None, None] for values in (_MEAN, _STD))
        colour = (_resize(low_pass(squares, self.radius), _INPUT) - mean) / std
        fine, coarse = network.forward_intermediates(
            colour, indices=[1, 2], stop_early=True, intermediates_only=True
        )
        return torch.cat([_resize(fine, coarse.shape[2:]), coarse], 1)

    def _slices(
        self, network: Any, result: Tensor, truth: Tensor, region: Tensor
    ) -> tuple[Tensor, Tensor]:
        # Padded and not stretched, so that a slice cropped to the head keeps its scale.
        rows, cols = truth.shape[2:]
        side = max(_FRAME, rows, cols)
        top, left = (side - rows) // 2, (side - cols) // 2
        margins = left, side - cols - left, top, side - rows - top
        found, true = self._features(network, F.pad(torch.cat([result, truth]), margins)).chunk(2)
        distance = (1 - F.cosine_similarity(found, true)).clamp(min=0)[:, None]
        scored = F.adaptive_max_pool2d(F.pad(region.float(), margins), distance.shape[2:]) > 0
        weights = (distance / self.temperature).where(scored, -torch.inf).flatten(1).softmax(1)
        local = _resize(distance, side)[..., top : top + rows, left : left + cols]
        return (weights * distance.flatten(1)).sum(1), local
