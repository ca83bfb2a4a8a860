"""Tensors on disk, as safetensors with a format version. Nothing is ever unpickled."""

import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import attrs
import cattrs
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from mpflow.errors import MpflowError
from mpflow.numerics.random import seeded_layers
from mpflow.scans.atomic import atomic

FORMAT = 1
SHIPPED = "shipped"
M = TypeVar("M", bound=nn.Module)


def save_tensors(
    path: Path, kind: str, tensors: Mapping[str, Tensor], settings: Mapping[str, Any]
) -> None:
    header = {"format": FORMAT, "kind": kind, "settings": settings}
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic(path) as [draft]:
        draft.write_bytes(save(packed, {"mpflow": json.dumps(header)}))


def load_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors, and the settings that they were saved with."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get("mpflow", "{}"))
            if header.get("kind") != kind:
                raise ValueError(f"it does not hold mpflow's '{kind}' weights")
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']}; this mpflow reads {FORMAT}")
            return {name: file.get_tensor(name) for name in file.keys()}, header["settings"]  # noqa: SIM118
    except (OSError, SafetensorError, ValueError) as error:
        raise MpflowError(f"{path}: cannot be loaded: {error}") from error


def find_weights(source: str, filename: str, shipped: Path) -> Path:
    """`source` is "shipped", a folder that holds `filename`, or a Hugging Face repository id."""
    folder = shipped if source == SHIPPED else Path(source).expanduser()
    if source == SHIPPED or folder.is_dir():
        return folder / filename
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(source, filename))
    except Exception as error:  # a proxy's refusal comes as an error of the hub's HTTP library
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise MpflowError(
            f"weights '{source}': neither a folder nor a Hugging Face repository with {filename} "
            f"({cause})"
        ) from error


@attrs.frozen
class WeightsFile(Generic[M]):
    """One kind of network on disk: KIND.safetensors, in fp16, with the settings to rebuild it."""

    kind: str
    shipped: Path  # the folder of the weights that come with the plugin
    build: Callable[[dict[str, Any]], M]  # the network, from its stored settings

    def within(self, folder: Path) -> Path:
        return folder / f"{self.kind}.safetensors"

    def find(self, source: str) -> Path:
        return find_weights(source, self.within(Path()).name, self.shipped)

    def save(self, folder: Path, model: M, settings: Mapping[str, Any]) -> None:
        state = {k: v.half() if v.is_floating_point() else v for k, v in model.state_dict().items()}
        save_tensors(self.within(folder), self.kind, state, settings)

    def load(self, path: Path) -> M:
        tensors, settings = load_tensors(path, self.kind)
        try:
            with seeded_layers(0):  # so that loading leaves the global generator as it was
                model = self.build(settings)
            model.load_state_dict(tensors)
        except (RuntimeError, cattrs.BaseValidationError) as error:
            raise MpflowError(f"{path}: its tensors do not fit the network it describes") from error
        return model

    def frozen(self, source: str, device: torch.device) -> M:
        """Ready to run. It is kept, and read again only once its file has changed."""
        path = self.find(source)
        return _frozen(self, path, path.exists() and path.stat().st_mtime_ns, device)


@lru_cache(maxsize=6)
def _frozen(file: WeightsFile[M], path: Path, changed: int, device: torch.device) -> M:
    model = file.load(path).eval().requires_grad_(False)
    return model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
