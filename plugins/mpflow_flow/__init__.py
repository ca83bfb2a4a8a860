"""The rectified-flow prior: its network, its weights and its training."""

from mpflow import Component, hookimpl
from mpflow_flow.prior import Flow
from mpflow_flow.trainer import PriorTrainer

MPFLOW_API = 1


@hookimpl
def mpflow_components() -> list[Component]:
    return [Component("prior", "flow", Flow), Component("trainer", "prior", PriorTrainer)]
