"""Pretrained ImageNet networks. Each is loaded whole or refused: none runs on random weights."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import nn

from mpflow.toolkit import MpflowError, find_weights, require

_FAULTS = MpflowError, OSError, SafetensorError, ValueError, KeyError, TypeError, RuntimeError


def _file(backbone: str, name: str) -> Path:
    return find_weights(backbone, name, shipped=Path(backbone))  # none is shipped


@contextmanager
def _loading(backbone: str, advice: str) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        cause = str(error).splitlines()[0].removeprefix(f"weights '{backbone}': ").rstrip(":")
        raise MpflowError(f"the backbone {backbone} cannot be loaded: {cause}. {advice}") from error


def _ready(network: nn.Module, device: torch.device) -> nn.Module:
    network = network.eval().requires_grad_(False).to(device)
    return network.to(memory_format=torch.channels_last)


@lru_cache(maxsize=1)
def timm_network(backbone: str, device: torch.device) -> nn.Module:
    """timm's own loader would fall back on a pickle, so the two files are read here."""
    timm = require("timm", "metrics")
    with _loading(backbone, "Name another, as in --set shafe.backbone=timm/resnet50.a1_in1k"):
        config = json.loads(_file(backbone, "config.json").read_text(encoding="utf-8"))
        state = load_file(_file(backbone, "model.safetensors"))
        network = timm.create_model(config["architecture"], num_classes=config["num_classes"])
        network.load_state_dict(state)
    return _ready(network, device)


@lru_cache(maxsize=1)
def lpips_network(backbone: str, device: torch.device) -> nn.Module:
    """The lpips package's calibrated layers, on a VGG16 in torchvision's layout."""
    lpips = require("lpips", "metrics")
    with (
        _loading(backbone, "Name a folder with a VGG16, as in --set lpips.backbone=FOLDER"),
        safe_open(_file(backbone, "model.safetensors"), "pt") as file,
        warnings.catch_warnings(action="ignore", category=UserWarning),  # of an old keyword
    ):
        network = lpips.LPIPS(net="vgg", pnet_rand=True, spatial=True, verbose=False)
        # "slice2.5.weight" is torchvision's "features.5.weight".
        names = {key: f"features.{key.partition('.')[2]}" for key in network.net.state_dict()}
        network.net.load_state_dict({key: file.get_tensor(name) for key, name in names.items()})
    return _ready(network, device)
