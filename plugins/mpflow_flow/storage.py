"""The network in a weights file."""

from pathlib import Path
from typing import Literal

import attrs
import cattrs

from mpflow.errors import MpflowError
from mpflow.numerics.weights import find_weights, load_tensors, save_weights
from mpflow_flow.network import Architecture, Network

Stage = Literal["flow", "unrolled"]


def weights_file(source: str, stage: Stage) -> Path:
    return find_weights(source, f"{stage}.safetensors", Path(__file__).parent / "weights")


def save_network(folder: Path, stage: Stage, network: Network) -> None:
    settings = attrs.asdict(network.architecture)
    save_weights(folder / f"{stage}.safetensors", stage, network, settings)


def load_network(path: Path, stage: Stage) -> Network:
    tensors, settings = load_tensors(path, stage)
    try:
        network = Network(cattrs.structure(settings, Architecture))
        network.load_state_dict(tensors)
    except (RuntimeError, cattrs.BaseValidationError) as error:
        raise MpflowError(f"{path}: its tensors do not fit the network it describes") from error
    return network
