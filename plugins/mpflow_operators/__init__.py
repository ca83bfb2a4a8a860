"""Super-resolution, blur and Cartesian k-space."""

from mpflow import Component, hookimpl
from mpflow_operators.image.blur import Blur
from mpflow_operators.image.profiles.trainer import ProfileTrainer
from mpflow_operators.image.stacks.settings import SeveralStacks
from mpflow_operators.image.super_resolution import SuperResolution
from mpflow_operators.kspace.cartesian import Cartesian

MPFLOW_API = 1


@hookimpl
def mpflow_components() -> list[Component]:
    return [
        Component("operator", "super-resolution", SuperResolution),
        Component("operator", "stacks", SeveralStacks),
        Component("operator", "blur", Blur),
        Component("operator", "kspace", Cartesian),
        Component("trainer", "profiles", ProfileTrainer),
    ]
