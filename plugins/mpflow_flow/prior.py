"""The rectified-flow prior."""

from pathlib import Path

import attrs
import torch
from torch import nn

from mpflow.numerics.device import network_dtype
from mpflow.numerics.weights import SHIPPED, kept_until_changed
from mpflow.protocols import Context, Denoiser
from mpflow_flow.denoiser import NetworkDenoiser, contrast_labels
from mpflow_flow.network import Network
from mpflow_flow.storage import Stage, load_network, weights_file


@kept_until_changed
def _frozen(path: Path, stage: Stage, device: torch.device) -> Network:
    network = load_network(path, stage).requires_grad_(False).to(device)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            layer.to(network_dtype(device))
    return network


@attrs.frozen
class Flow:
    """A rectified flow (Eq. 3 to 5), with or without the aux as an input."""

    stage: Stage = "unrolled"
    """The "flow" stage is a true denoiser, for any sampler; "unrolled" suits only "proximal"."""
    conditioned: bool = True
    """Show the network the aux. False is the paper's unconditional prior."""
    weights: str = SHIPPED
    """A folder from `mpflow train prior`, or a Hugging Face repository id."""

    def files(self) -> list[Path]:
        return [weights_file(self.weights, self.stage)]

    def bind(self, context: Context) -> Denoiser:
        [path] = self.files()
        network = _frozen(path, self.stage, context.coverage.device)
        if not self.conditioned:
            context = context.without_aux()
        pairs = [(context.contrast, context.aux_contrast)]
        labels = contrast_labels(network, pairs, context.coverage)
        return NetworkDenoiser(network, context, labels, refines=self.stage == "unrolled")
