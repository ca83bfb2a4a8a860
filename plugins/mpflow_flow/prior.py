"""The rectified-flow prior."""

from functools import lru_cache
from pathlib import Path

import attrs
import torch
from torch import nn

from mpflow.numerics.device import network_dtype
from mpflow.numerics.weights import SHIPPED
from mpflow.protocols import Context, Denoiser
from mpflow_flow.denoiser import NetworkDenoiser, contrast_labels
from mpflow_flow.network import Network
from mpflow_flow.storage import Stage, load_network, weights_file


@lru_cache(maxsize=4)
def _frozen(path: Path, modified: int, stage: Stage, device: torch.device) -> Network:
    """`modified` is part of the cache's key, so that retrained weights are read again."""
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
        modified = path.stat().st_mtime_ns if path.exists() else 0
        network = _frozen(path, modified, self.stage, context.coverage.device)
        if not self.conditioned:
            context = context.without_aux()
        pairs = [(context.contrast, context.aux_contrast)]
        labels = contrast_labels(network, pairs, context.coverage)
        return NetworkDenoiser(network, context, labels, refines=self.stage == "unrolled")
