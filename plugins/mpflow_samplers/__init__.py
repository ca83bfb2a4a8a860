"""Samplers, seeders and the baselines."""

from mpflow import Component, hookimpl
from mpflow_samplers.proximal import Proximal

MPFLOW_API = 1


@hookimpl
def mpflow_components() -> list[Component]:
    return [Component("sampler", "proximal", Proximal)]
