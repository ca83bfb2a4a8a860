"""The rectified-flow prior."""

from pathlib import Path
from typing import Literal

import attrs
import torch
from torch import nn

from mpflow.protocols import Context, Denoiser, Sampler
from mpflow.toolkit import SHIPPED, MpflowError, network_dtype
from mpflow_flow.denoiser import NetworkDenoiser, contrast_labels
from mpflow_flow.network import WEIGHTS, Network


@attrs.frozen
class Flow:
    """A rectified flow (Eq. 3 to 5), with or without the guide as an input."""

    stage: Literal["auto", "flow", "unrolled"] = "auto"
    """The "flow" stage is a true denoiser, for any sampler. "unrolled" was trained through the
    proximal sampler, and suits it alone. "auto" takes the one that suits the sampler."""
    conditioned: bool = True
    """Show the network the guide. False is the paper's unconditional prior."""
    weights: str = SHIPPED
    """A folder from `mpflow train prior`, or a Hugging Face repository id."""

    @property
    def _stage(self) -> str:
        return "flow" if self.stage == "flow" else "unrolled"

    def _network(self, device: torch.device) -> Network:
        network = WEIGHTS[self._stage].frozen(self.weights, device)
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
                layer.to(network_dtype(device))
        return network

    def for_sampler(self, sampler: Sampler) -> "Flow":
        if self.stage == "unrolled" and not sampler.unrolled:
            raise MpflowError(
                "the prior's unrolled weights suit only the proximal sampler, without renoise; "
                "add --set prior.stage=flow"
            )
        return attrs.evolve(self, stage=self._stage if sampler.unrolled else "flow")  # type: ignore[arg-type]

    def contrasts(self) -> tuple[str, ...]:
        return self._network(torch.device("cpu")).architecture.contrasts

    def files(self) -> list[Path]:
        return [] if self.stage == "auto" else [WEIGHTS[self.stage].find(self.weights)]

    def bind(self, context: Context) -> Denoiser:
        network = self._network(context.coverage.device)
        if not self.conditioned:
            context = context.without_aux()
        pairs = [(context.contrast, context.aux_contrast)]
        labels = contrast_labels(network, pairs, context.coverage)
        return NetworkDenoiser(network, context, labels, refines=self._stage == "unrolled")
