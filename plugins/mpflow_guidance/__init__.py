"""Guidance that needs no training: NMI, Canny edges and pixel MSE."""

from mpflow import Component, hookimpl
from mpflow_guidance.canny import Canny
from mpflow_guidance.intensity import MutualInformation, PixelMse

MPFLOW_API = 1


@hookimpl
def mpflow_components() -> list[Component]:
    return [
        Component("guidance", "nmi", MutualInformation),
        Component("guidance", "canny", Canny),
        Component("guidance", "mse", PixelMse),
    ]
