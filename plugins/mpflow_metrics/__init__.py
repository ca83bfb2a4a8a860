"""How close a result is to its truth, and what it invents."""

from mpflow import Component, hookimpl
from mpflow_metrics.dice import Dice
from mpflow_metrics.fidelity import MeasurementLoss, Psnr, Ssim
from mpflow_metrics.perceptual import Lpips
from mpflow_metrics.shafe import Shafe

MPFLOW_API = 1


@hookimpl
def mpflow_components() -> list[Component]:
    return [
        Component("metric", "psnr", Psnr),
        Component("metric", "ssim", Ssim),
        Component("metric", "lpips", Lpips),
        Component("metric", "shafe", Shafe),
        Component("metric", "measurement-loss", MeasurementLoss),
        Component("metric", "dice", Dice),
    ]
