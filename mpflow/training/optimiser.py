"""Muon for weight matrices and convolutions, AdamW for the rest."""

import torch
from torch import Tensor, nn


def _matrix(weight: Tensor) -> Tensor:
    """A 2-D view of a channels-last weight: Muon takes matrices only."""
    return weight.movedim(1, -1).view(len(weight), -1)


class Optimiser:
    """Muon reaches AdamW's loss in far fewer steps on small convolutional networks."""

    def __init__(self, model: nn.Module, decay: float) -> None:
        model.to(memory_format=torch.channels_last)
        named = dict(model.named_parameters())
        large = {n: p for n, p in named.items() if p.ndim in (2, 4) and min(p.shape[:2]) >= 16}
        matrices = {name: _matrix(weight.detach()) for name, weight in large.items()}
        self.views = [(large[name], matrix) for name, matrix in matrices.items()]
        rest = {name: p for name, p in named.items() if name not in large}
        self.parts: list[tuple[torch.optim.Optimizer, dict]] = []
        if large:
            muon = torch.optim.Muon(
                matrices.values(), weight_decay=decay, adjust_lr_fn="match_rms_adamw"
            )
            self.parts.append((muon, matrices))
        adam = torch.optim.AdamW(rest.values(), betas=(0.9, 0.99), weight_decay=0, fused=True)
        self.parts.append((adam, rest))

    def step(self, rate: float) -> None:
        for weight, matrix in self.views:
            matrix.grad = None if weight.grad is None else _matrix(weight.grad)
        for optimiser, _ in self.parts:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"{name}/{key}": value
            for optimiser, parameters in self.parts
            for name, parameter in parameters.items()
            for key, value in optimiser.state.get(parameter, {}).items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        for key, value in tensors.items():
            name, field = key.split("/")
            optimiser, parameter = next((o, p[name]) for o, p in self.parts if name in p)
            if value.ndim:  # the fused step needs its moments laid out like the parameter
                value = torch.empty_like(parameter).copy_(value)
            optimiser.state[parameter][field] = value.to(parameter.device)
