"""The first stage of training: flow matching."""

import attrs
import torch
from torch import Generator, Tensor

from mpflow.data.crops import CropSource
from mpflow.protocols import NEIGHBOURS, Context, Denoiser
from mpflow.toolkit import flow
from mpflow.training.loop import Schedule
from mpflow_flow.denoiser import NetworkDenoiser, contrast_labels
from mpflow_flow.network import Network


def flow_matching_loss(denoise: Denoiser, clean: Tensor, noise: Tensor, time: Tensor) -> Tensor:
    """Eq. 5, as a mean over pixels."""
    x = flow.between(noise, clean, time)
    estimate = denoise(x / time, flow.level_at(time)).image  # type: ignore[arg-type]
    return (flow.velocity(x, estimate, time) - (clean - noise)).square().mean()


@attrs.frozen
class FlowStage:
    """Learns to remove white noise, which makes a prior for any sampler."""

    schedule: Schedule = attrs.field(factory=Schedule)
    crops: int = 12
    """Crops in a batch."""
    size: tuple[int, int] = (64, 64)
    no_aux: float = 0.5
    """The share of crops without an aux, which make the unconditional prior."""

    def loss(self, network: Network, source: CropSource, generator: Generator) -> Tensor:
        crops = source.draw(self.crops, self.size, generator)
        clean, device = crops.target[:, NEIGHBOURS], generator.device
        context = Context("", "", crops.target, crops.aux, crops.aux, crops.coverage, 1.0, 1.0)
        labels = contrast_labels(network, crops.contrasts, crops.coverage)
        log_level = 1.3 * torch.randn(self.crops, 1, 1, generator=generator, device=device) - 1.6
        noise = torch.randn(clean.shape, generator=generator, device=device)
        denoise = NetworkDenoiser(network, context, labels, refines=False)
        return flow_matching_loss(denoise, clean, noise, flow.time_at(log_level.exp()))
