"""PAMRI: encoders that embed two contrasts alike, their training, and guidance by them."""

from mpflow import Component, hookimpl
from mpflow_pamri.guidance import DensePamri, Pamri
from mpflow_pamri.trainer import PamriTrainer

MPFLOW_API = 1


@hookimpl
def mpflow_components() -> list[Component]:
    return [
        Component("guidance", "pamri", Pamri),
        Component("guidance", "dense-pamri", DensePamri),
        Component("trainer", "pamri", PamriTrainer),
    ]
