"""The volumes that a report shows."""

import attrs
import numpy as np
import torch

from mpflow.pipeline.reconstruct.case import Case
from mpflow.pipeline.reconstruct.plan import choose_recipe
from mpflow.pipeline.reconstruct.result import Reconstruction
from mpflow.pipeline.reconstruct.run import run_case
from mpflow.protocols import Progress
from mpflow.scans.geometry import central
from mpflow.solver.operators import NOISE_FLOOR
from mpflow.solver.phase import without_phase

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


def _uncertainty(result: Reconstruction, case: Case, progress: Progress) -> Panel:
    std, draws, plan = result.std, result.plan.recipe.samples, result.plan
    if std is None:
        recipe = choose_recipe(None, (), plan.recipe.seed, _DRAWS).for_operator(plan.operator_name)
        std, draws = run_case(case, attrs.evolve(plan, recipe=recipe), progress).std, _DRAWS
    assert std is not None
    caption = f"The standard deviation of {draws} posterior draws, from 0 to 15% of bright tissue."
    return Panel("Uncertainty", caption, std / case.output.scale, (0, 0.15), "magma")


def gather(result: Reconstruction, case: Case, progress: Progress) -> Evidence:
    problem, out = case.problem, case.output
    scale, noise = case.output.scale, max(problem.noise, NOISE_FLOOR)

    def shown(volume: torch.Tensor) -> np.ndarray:
        return out.in_scan_units(volume) / scale

    def relative(made: Reconstruction) -> np.ndarray:
        return (made.data - case.output.offset) / scale

    plain = problem.operator.interpolate(problem.measurement)
    measured = shown(without_phase(plain.permute(2, 0, 1))[0].permute(1, 2, 0))
    panels = [Panel("Measurement", "The scan, interpolated or zero-filled.", measured)]
    if not problem.guides:
        panels.append(Panel("Unguided", "The result. No aux was given.", relative(result)))
    else:
        alone = attrs.evolve(result.plan, recipe=attrs.evolve(result.plan.recipe, samples=1))
        bare = attrs.evolve(case, problem=attrs.evolve(problem, guides=()))
        unguided = relative(run_case(bare, alone, progress))
        change = "Guided minus unguided: red is brighter, blue darker, up to 25% of bright tissue."
        overlay = "The aux's edges over the measurement. They should follow its anatomy."
        panels += [
            Panel("Unguided", "The same method without the aux.", unguided),
            Panel("Guided", "The result.", relative(result)),
            Panel(
                "What the aux changed", change, relative(result) - unguided, (-0.25, 0.25), "RdBu_r"
            ),
            Panel("Registration", overlay, measured, outline=shown(problem.guides[0].image)),
        ]
    solution = plain.clone()  # beyond the part that the result keeps, the scan stands in for it
    kept = torch.from_numpy(result.data if result.complex_image is None else result.complex_image)
    kept = (kept.to(plain.device) / (1 if out.phase is None else out.phase) - out.offset) / scale
    solution[central(plain.shape, out.shape)] = kept if plain.is_complex() else kept.real
    residual = (problem.operator.forward(solution) - problem.measurement) / noise
    caption = "The result, measured again, minus the scan, up to 4 times the noise."
    back = shown(problem.operator.interpolate(residual).real)
    panels += [
        Panel("Residual", caption, back, (-4, 4), "RdBu_r"),
        _uncertainty(result, case, progress),
    ]
    numbers = residual[problem.measurement != 0].cpu().numpy()
    return Evidence(panels, numbers.view(np.float32))
