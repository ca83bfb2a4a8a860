"""Super-resolution, blur and Cartesian k-space."""

from mpflow import Component, hookimpl
from mpflow_operators.blur import Blur
from mpflow_operators.kspace import Cartesian
from mpflow_operators.profile_trainer import ProfileTrainer
from mpflow_operators.super_resolution import SuperResolution

MPFLOW_API = 1


@hookimpl
def mpflow_components() -> list[Component]:
    return [
        Component("operator", "super-resolution", SuperResolution),
        Component("operator", "blur", Blur),
        Component("operator", "kspace", Cartesian),
        Component("trainer", "profiles", ProfileTrainer),
    ]
