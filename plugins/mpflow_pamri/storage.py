"""Encoders in a weights file."""

from pathlib import Path
from typing import TypeVar

import attrs
import cattrs

from mpflow.numerics.weights import find_weights, load_model, save_weights
from mpflow_pamri.encoders import Design, Encoders

E = TypeVar("E", bound=Encoders)


def weights_file(source: str, network: type[Encoders]) -> Path:
    return find_weights(source, f"{network.kind}.safetensors", Path(__file__).parent / "weights")


def trained_file(folder: Path, network: type[Encoders]) -> Path:
    """An output is always a folder, even if it is called "shipped"."""
    return folder / f"{network.kind}.safetensors"


def save_encoders(folder: Path, encoders: Encoders) -> None:
    path = trained_file(folder, type(encoders))
    save_weights(path, encoders.kind, encoders, attrs.asdict(encoders.design))


def load_encoders(path: Path, network: type[E]) -> E:
    return load_model(path, network.kind, lambda table: network(cattrs.structure(table, Design)))
