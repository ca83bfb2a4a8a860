"""From scans and their plan to a problem that is ready to solve, and the way back."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from mpflow.pipeline.reconstruct.explain import explain
from mpflow.pipeline.reconstruct.guides import choose_guides
from mpflow.pipeline.reconstruct.plan import Plan
from mpflow.scans.geometry import central
from mpflow.scans.types import NO_POSITION, Forms, Image, Scan, Shape, Stacks
from mpflow.solver.problem import Problem
from mpflow.text import operator_sentence


@attrs.frozen(eq=False)
class Output:
    """How a solution becomes the result."""

    shape: Shape
    affine: np.ndarray
    forms: Forms
    scale: float
    offset: float
    phase: Tensor | None
    extras: Mapping[str, np.ndarray]
    support: np.ndarray | None

    def in_scan_units(self, volume: Tensor) -> np.ndarray:
        """A volume of the problem, on the grid of the result, as yet without the offset."""
        return (volume[central(volume.shape, self.shape)] * self.scale).cpu().numpy()


@attrs.frozen(eq=False)
class Case:
    problem: Problem
    output: Output
    inferred: Mapping[str, Any]


def load_case(plan: Plan, scan: Scan, guides: Sequence[Image], device: torch.device) -> Case:
    measured, recipe = explain(scan, plan, device), plan.recipe
    affine, forms, scale = measured.affine, scan.forms, measured.scale
    if affine is None and guides:  # a guide lends its position to a scan that has none
        affine, forms = guides[0].affine, guides[0].forms
    elif affine is None:
        sizes = None if isinstance(scan, Stacks) else scan.spacing
        affine, forms = np.diag([*((1, 1, 1) if sizes is None else sizes), 1.0]), NO_POSITION
    chosen, found = choose_guides(guides, plan, scan, measured, affine)
    problem = Problem(
        measured.operator,
        measured.measurement / scale,
        measured.noise / scale,
        measured.full_shape or measured.shape,
        chosen,
        str(recipe.contrast),
    )
    inferred = {"operator": plan.operator_name, **measured.findings, "contrast": recipe.contrast}
    summary = measured.summary or operator_sentence(plan.operator_name, measured.findings)
    inferred |= {"noise": measured.noise, "scale": scale, "summary": summary}
    if notes := [*(note for image in (scan, *guides) for note in image.notes), *plan.notes]:
        inferred["notes"] = notes
    if found:  # the first that is used also stands alone, as most runs have only one
        main = max(found, key=lambda each: each["used"])
        inferred |= {"aux_contrast": recipe.aux_contrast, "registration": main, "guides": found}
    way_back = scale, measured.offset, measured.phase, measured.extras, measured.support
    return Case(problem, Output(measured.shape, affine, forms, *way_back), inferred)
