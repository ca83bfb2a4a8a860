"""Tensors on disk, as safetensors with a format version. Nothing is ever unpickled."""

import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import cattrs
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from mpflow.errors import MpflowError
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


def load_model(path: Path, kind: str, build: Callable[[dict[str, Any]], M]) -> M:
    """`build` makes the model from its stored settings."""
    tensors, settings = load_tensors(path, kind)
    try:
        model = build(settings)
        model.load_state_dict(tensors)
    except (RuntimeError, cattrs.BaseValidationError) as error:
        raise MpflowError(f"{path}: its tensors do not fit the network it describes") from error
    return model


def kept_until_changed(load: Callable[..., M]) -> Callable[..., M]:
    """Caches `load(path, ...)`, and reads the file again once it has been retrained."""
    cached = lru_cache(maxsize=4)(lambda stamp, *arguments: load(*arguments))
    return lambda path, *rest: cached(path.exists() and path.stat().st_mtime_ns, path, *rest)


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
