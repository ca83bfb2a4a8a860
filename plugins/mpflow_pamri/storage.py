"""Encoders in a weights file."""

from pathlib import Path
from typing import TypeVar

import attrs
import cattrs

from mpflow.errors import MpflowError
from mpflow.numerics.weights import find_weights, load_tensors, save_weights
from mpflow_pamri.encoders import Design, Encoders

E = TypeVar("E", bound=Encoders)


def weights_file(source: str, network: type[Encoders]) -> Path:
    return find_weights(source, f"{network.kind}.safetensors", Path(__file__).parent / "weights")


def save_encoders(folder: Path, encoders: Encoders) -> None:
    path = weights_file(str(folder), type(encoders))
    save_weights(path, encoders.kind, encoders, attrs.asdict(encoders.design))


def load_encoders(path: Path, network: type[E]) -> E:
    tensors, settings = load_tensors(path, network.kind)
    try:
        encoders = network(cattrs.structure(settings, Design))
        encoders.load_state_dict(tensors)
    except (RuntimeError, cattrs.BaseValidationError) as error:
        raise MpflowError(f"{path}: its tensors do not fit the encoders it describes") from error
    return encoders
