"""LPIPS (Zhang et al. 2018)."""

import attrs
from torch import Tensor

from mpflow.protocols import Comparison
from mpflow.toolkit import MpflowError, choose_device
from mpflow_metrics.backbones import lpips_network
from mpflow_metrics.slicewise import over_slices

_SMALLEST = 16  # VGG halves a slice four times


@attrs.frozen
class Lpips:
    """Perceptual distance, which shows blur that PSNR hides. Lower is better."""

    backbone: str = "timm/vgg16.tv_in1k"
    """A Hugging Face repository or a folder, with torchvision's VGG16 as model.safetensors."""
    device: str | None = None
    """By default CUDA, if there is one."""

    def score(self, comparison: Comparison) -> float:
        return self.score_and_map(comparison)[0]

    def score_and_map(self, comparison: Comparison) -> tuple[float, Tensor]:
        if min(comparison.truth.shape[:2]) < _SMALLEST:
            raise MpflowError(f"it needs slices of at least {_SMALLEST}×{_SMALLEST} voxels")
        device = choose_device(self.device)
        network = lpips_network(self.backbone, device)

        def scorer(result: Tensor, truth: Tensor, region: Tensor) -> tuple[Tensor, Tensor]:
            distance = network(*(2 * x.expand(-1, 3, -1, -1) - 1 for x in (result, truth)))
            return (distance * region).sum((1, 2, 3)) / region.sum((1, 2, 3)), distance

        return over_slices(comparison, scorer, device)
