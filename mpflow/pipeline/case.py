"""From files to a problem that is ready to solve."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from mpflow.errors import MpflowError
from mpflow.numerics.problem import Problem
from mpflow.pipeline.guide import central, place_aux
from mpflow.pipeline.measured import choose_operator, explain
from mpflow.protocols import Measured
from mpflow.recipe import Recipe
from mpflow.scans.contrasts import ANY, contrast_name
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.read import Source, read_image, read_scan
from mpflow.scans.types import NO_POSITION, Forms, Image, Scan


@attrs.frozen(eq=False)
class Case:
    """A scan and its aux, explained and aligned."""

    operator_name: str
    measured: Measured
    problem: Problem
    affine: np.ndarray  # of the result
    forms: Forms
    inferred: Mapping[str, Any]
    sources: tuple[str, ...]  # the scan's name, then the aux's

    def without_aux(self) -> "Case":
        return attrs.evolve(self, problem=attrs.evolve(self.problem, aux=None, coverage=None))

    def in_scan_units(self, volume: Tensor) -> np.ndarray:
        """A volume of the problem, on the grid of the result."""
        kept = volume[central(self.problem.shape, self.measured.shape)]
        return (kept * self.measured.scale).cpu().numpy()


def _padded(part: np.ndarray, shape: tuple[int, ...], device: torch.device) -> Tensor:
    tensor = torch.from_numpy(part).to(device)
    if part.shape == shape:
        return tensor
    whole = tensor.new_zeros(shape)
    whole[central(shape, part.shape)] = tensor
    return whole


def _affine_without_aux(scan: Scan, measured: Measured) -> np.ndarray:
    if measured.affine is not None:
        return measured.affine
    return np.diag([*((1, 1, 1) if scan.spacing is None else scan.spacing), 1.0])


def load_case(
    scan: Source,
    aux: Source | None,
    recipe: Recipe,
    generator: torch.Generator,
    contrast: str | None = None,
    aux_contrast: str | None = None,
) -> Case:
    guide = None if aux is None else read_image(aux)
    read = read_scan(scan, recipe.layout, None if guide is None else guide.data.shape)
    name, settings = choose_operator(read, recipe)
    measured = explain(read, name, settings, recipe, generator)
    shape, scale = measured.full_shape or measured.shape, measured.scale
    problem = Problem(
        measured.operator,
        measured.measurement / scale,
        measured.noise / scale,
        shape,
        contrast=contrast_name(contrast or read.contrast or recipe.contrast or ANY),
    )
    inferred = {"operator": name, **measured.findings, "contrast": problem.contrast}
    inferred |= {"noise": measured.noise, "scale": scale}
    if notes := [note for image in (read, guide) for note in getattr(image, "notes", ())]:
        inferred["notes"] = notes
    forms = read.forms if isinstance(read, Image) else Forms()
    if measured.affine is None:
        forms = NO_POSITION if guide is None else guide.forms
    if guide is None:
        affine = _affine_without_aux(read, measured)
        return Case(name, measured, problem, affine, forms, inferred, (read.source,))

    positioned = guide.positioned and getattr(read, "positioned", True)
    aligned, affine = place_aux(guide, positioned, read, measured, recipe.register)
    if not (aux_scale := intensity_scale(aligned.data)) > 0:
        raise MpflowError(f"{guide.source}: it holds no signal where the scan lies")
    problem = attrs.evolve(
        problem,
        # Hot voxels would otherwise leave a mark on the result.
        aux=_padded(aligned.data / np.float32(aux_scale), shape, generator.device).clamp_(0, 2),
        coverage=_padded(aligned.coverage, shape, generator.device),
        aux_contrast=contrast_name(aux_contrast or guide.contrast or recipe.aux_contrast or ANY),
    )
    inferred |= {"aux_contrast": problem.aux_contrast, "registration": aligned.findings}
    return Case(name, measured, problem, affine, forms, inferred, (read.source, guide.source))
