"""What mpflow finds through the entry point in pyproject.toml."""

from pathlib import Path

from mpflow import Component, hookimpl
from mpflow_template.echo_train import EchoTrain
from mpflow_template.edge_direction import EdgeDirection

MPFLOW_API = 1


@hookimpl
def mpflow_components() -> list[Component]:
    return [
        Component("operator", "echo-train", EchoTrain),
        Component("guidance", "edge-direction", EdgeDirection),
    ]


@hookimpl
def mpflow_recipes() -> list[Path]:
    return list(Path(__file__).parent.glob("*.toml"))
