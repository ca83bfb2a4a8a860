"""Metrics that compare intensities directly."""

import attrs
import torch
from torch import Tensor

from mpflow.protocols import Comparison
from mpflow.toolkit import MpflowError

_WINDOW = 7  # scikit-image's default


@attrs.frozen
class Psnr:
    """Peak signal-to-noise ratio over the region, in dB. Higher is better."""

    automatic = "always"

    def score(self, comparison: Comparison) -> float:
        error = (comparison.result - comparison.truth)[comparison.region].double()
        return float(-10 * (error / comparison.peak).square().mean().log10())


@attrs.frozen
class Ssim:
    """Structural similarity in 7×7 windows of each slice (Wang et al. 2004). Higher is better."""

    automatic = "always"

    def score(self, comparison: Comparison) -> float:
        return self.score_and_map(comparison)[0]

    def score_and_map(self, comparison: Comparison) -> tuple[float, Tensor]:
        from skimage.metrics import structural_similarity

        inside = (slice(_WINDOW // 2, -(_WINDOW // 2)),) * 2  # where a whole window fits
        region = comparison.region[inside].cpu()
        if not region.any():
            raise MpflowError(f"no {_WINDOW}×{_WINDOW} window of a slice lies around the region")
        # Scaled first, as the fourth powers of a scanner's units can leave float32's range.
        result, truth = (
            (x / comparison.peak).cpu().numpy() for x in (comparison.result, comparison.truth)
        )
        _, local = structural_similarity(
            result, truth, win_size=_WINDOW, data_range=1, channel_axis=2, full=True
        )
        similarity = torch.from_numpy(local)
        return float(similarity[inside][region].double().mean()), similarity


@attrs.frozen
class MeasurementLoss:
    """‖A x̂ − A x‖² over the whole measurement, with the data range as 1. Lower is better.

    It is taken against the truth x, since a noisy measurement would reward fitting the noise.
    """

    automatic = "operator"

    def score(self, comparison: Comparison) -> float:
        if comparison.operator is None:
            raise MpflowError("it needs the operator; name the scan's recipe, as in --recipe sr4")
        error = (comparison.result - comparison.truth) / comparison.peak
        return float(comparison.operator.forward(error).abs().double().square().sum())
