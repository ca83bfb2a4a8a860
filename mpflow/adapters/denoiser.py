"""A plain denoiser as a prior."""

from collections.abc import Callable

import attrs
from attrs.validators import ge
from torch import Tensor

from mpflow.errors import MpflowError
from mpflow.protocols import Context, Denoiser, Estimate


@attrs.frozen(eq=False)
class DenoiserPrior:
    """Any `denoiser(x, sigma)` of images (batch, channels, rows, cols) in about [0, 1]."""

    denoiser: Callable[[Tensor, float], Tensor]
    channels: int = attrs.field(default=1, validator=ge(1))
    """3 for a colour denoiser: a slice is repeated, and the answers are averaged."""

    conditioned = False

    def bind(self, context: Context) -> Denoiser:
        def denoise(noisy: Tensor, level: float, previous: Estimate | None = None) -> Estimate:
            images = noisy[:, None].repeat(1, self.channels, 1, 1)
            # One noise in every channel is as strong in grey as independent noise of √channels.
            clean = self.denoiser(images, float(level) * self.channels**0.5)
            if clean.shape != images.shape:
                shapes = f"{tuple(images.shape)} into {tuple(clean.shape)}"
                raise MpflowError(f"the denoiser must keep its input's shape, but turns {shapes}")
            return Estimate(clean.mean(1).to(noisy.dtype))

        return denoise
