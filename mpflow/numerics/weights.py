"""Tensors on disk, as safetensors with a format version. Nothing is ever unpickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from mpflow.errors import MpflowError
from mpflow.scans.atomic import atomic

FORMAT = 1
SHIPPED = "shipped"


def save_tensors(
    path: Path, kind: str, tensors: Mapping[str, Tensor], settings: Mapping[str, Any]
) -> None:
    header = {"format": FORMAT, "kind": kind, "settings": settings}
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic(path) as [draft]:
        draft.write_bytes(save(packed, {"mpflow": json.dumps(header)}))


def save_weights(path: Path, kind: str, model: nn.Module, settings: Mapping[str, Any]) -> None:
    """A model in fp16, with the settings that rebuild it."""
    state = {k: v.half() if v.is_floating_point() else v for k, v in model.state_dict().items()}
    save_tensors(path, kind, state, settings)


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
    except (OSError, ValueError) as error:
        raise MpflowError(
            f"weights '{source}': neither a folder nor a Hugging Face repository with {filename} "
            f"({str(error).splitlines()[0]})"
        ) from error
