"""The volumes that a report shows."""

import attrs
import numpy as np
import torch

from mpflow.numerics.operators import NOISE_FLOOR, interpolate
from mpflow.numerics.phase import without_phase
from mpflow.pipeline.result import Reconstruction
from mpflow.pipeline.run import run_case
from mpflow.protocols import Progress
from mpflow.recipe import load_recipe

_DRAWS = 4


@attrs.frozen(eq=False)
class Panel:
    """A volume on the result's grid. Its limits are shares of bright tissue, or of the noise."""

    title: str
    caption: str
    volume: np.ndarray
    limits: tuple[float, float] = (0, 1.1)
    colours: str = "gray"
    outline: np.ndarray | None = None  # a volume whose edges are drawn over this one


@attrs.frozen(eq=False)
class Evidence:
    panels: list[Panel]
    residuals: np.ndarray  # each real number of A x − y, in units of the noise


def _uncertainty(result: Reconstruction, progress: Progress) -> Panel:
    std, draws = result.std, result.recipe.samples
    if std is None:
        recipe = load_recipe("draw", {"samples": _DRAWS, "seed": result.recipe.seed})
        std, draws = run_case(result.case, recipe, progress).std, _DRAWS
    assert std is not None
    caption = f"The standard deviation of {draws} posterior draws, from 0 to 15% of bright tissue."
    return Panel("Uncertainty", caption, std / result.case.measured.scale, (0, 0.15), "magma")


def gather(result: Reconstruction, progress: Progress) -> Evidence:
    case, problem = result.case, result.case.problem
    scale, noise = case.measured.scale, max(problem.noise, NOISE_FLOOR)

    def shown(volume: torch.Tensor) -> np.ndarray:
        return case.in_scan_units(volume) / scale

    def relative(made: Reconstruction) -> np.ndarray:
        return (made.data - case.measured.offset) / scale

    plain = interpolate(problem.operator, problem.measurement)
    measured = shown(without_phase(plain.permute(2, 0, 1))[0].permute(1, 2, 0))
    panels = [Panel("Measurement", "The scan, interpolated or zero-filled.", measured)]
    if problem.aux is None:
        panels.append(Panel("Unguided", "The result. No aux was given.", relative(result)))
    else:
        alone = attrs.evolve(result.recipe, samples=1)
        unguided = relative(run_case(case.without_aux(), alone, progress))
        change = "Guided minus unguided: red is brighter, blue darker, up to 25% of bright tissue."
        overlay = "The aux's edges over the measurement. They should follow its anatomy."
        panels += [
            Panel("Unguided", "The same method without the aux.", unguided),
            Panel("Guided", "The result.", relative(result)),
            Panel(
                "What the aux changed", change, relative(result) - unguided, (-0.25, 0.25), "RdBu_r"
            ),
            Panel("Registration", overlay, measured, outline=shown(problem.aux)),
        ]
    residual = (problem.operator.forward(result.solution) - problem.measurement) / noise
    caption = "The result, measured again, minus the scan, up to 4 times the noise."
    back = shown(interpolate(problem.operator, residual).real)
    panels += [Panel("Residual", caption, back, (-4, 4), "RdBu_r"), _uncertainty(result, progress)]
    numbers = residual[problem.measurement != 0].cpu().numpy()
    return Evidence(panels, numbers.view(np.float32))
