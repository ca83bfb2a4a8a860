"""The network in a weights file."""

from pathlib import Path
from typing import Literal

import attrs
import cattrs

from mpflow.numerics.weights import find_weights, load_model, save_weights
from mpflow_flow.network import Architecture, Network

Stage = Literal["flow", "unrolled"]


def weights_file(source: str, stage: Stage) -> Path:
    return find_weights(source, f"{stage}.safetensors", Path(__file__).parent / "weights")


def trained_file(folder: Path, stage: Stage) -> Path:
    """An output is always a folder, even if it is called "shipped"."""
    return folder / f"{stage}.safetensors"


def save_network(folder: Path, stage: Stage, network: Network) -> None:
    settings = attrs.asdict(network.architecture)
    save_weights(trained_file(folder, stage), stage, network, settings)


def load_network(path: Path, stage: Stage) -> Network:
    return load_model(path, stage, lambda table: Network(cattrs.structure(table, Architecture)))
