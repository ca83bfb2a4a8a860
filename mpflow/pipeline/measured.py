"""Finding the operator that explains a scan."""

import warnings

import attrs
import torch

from mpflow.errors import MpflowError
from mpflow.numerics.operators import interpolate, require_adjoint
from mpflow.protocols import Acquisition, Measured, ScanAcquisition
from mpflow.recipe import Recipe
from mpflow.registry import registry
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.levels import image_levels
from mpflow.scans.types import Image, Scan


def _recognises(kind: type, scan: Scan) -> bool:
    try:
        return issubclass(kind, ScanAcquisition) and kind().recognises(scan)
    except Exception as error:  # a stranger's fault must leave the other operators working
        name = registry().name_of("operator", kind)
        warnings.warn(f"the operator '{name}' failed, and was passed over: {error}", stacklevel=1)
        return False


def choose_operator(scan: Scan, recipe: Recipe) -> tuple[str, Acquisition]:
    """The recipe's operator, or else the one registered operator that recognises the scan."""
    if recipe.operator is not None:
        return registry().name_of("operator", type(recipe.operator)), recipe.operator
    kinds = [entry.target for entry in registry().of_kind("operator")]
    found = {registry().name_of("operator", k): k() for k in kinds if _recognises(k, scan)}
    if len(found) != 1:
        cause = (
            f"the operators {' and '.join(found)} each recognise"
            if found
            else "no operator recognises"
        )
        raise MpflowError(f"{scan.source}: {cause} it; name one, as in --set operator=NAME")
    return found.popitem()


def _on_its_own_grid(
    scan: Scan, name: str, settings: Acquisition, generator: torch.Generator
) -> Measured:
    if not isinstance(scan, Image):
        raise MpflowError(f"{scan.source}: the operator '{name}' takes an image, not k-space")
    rows, cols, slices = scan.data.shape
    operator = settings.build((rows, cols, slices), generator)
    levels = image_levels(scan)
    y = torch.from_numpy(levels.data).to(generator.device)
    if (made := operator.forward(y).shape) != y.shape:
        raise MpflowError(
            f"{scan.source}: the operator '{name}' turns {tuple(y.shape)} into {tuple(made)}, "
            "so it needs an `explain` method to reconstruct a scan"
        )
    scale = intensity_scale(interpolate(operator, y).cpu().numpy())
    grid = (rows, cols, slices), scan.affine
    return Measured(operator, y, levels.noise, scale, *grid, levels.findings, offset=levels.offset)


def explain(
    scan: Scan, name: str, settings: Acquisition, recipe: Recipe, generator: torch.Generator
) -> Measured:
    """The scan as y = A x + noise. What the recipe states wins over what is estimated."""
    if isinstance(settings, ScanAcquisition):
        measured = settings.explain(scan, generator.device)
    else:
        measured = _on_its_own_grid(scan, name, settings, generator)
    require_adjoint(measured.operator, measured.measurement, name)
    noise = measured.noise if recipe.noise is None else recipe.noise
    measured = attrs.evolve(measured, noise=noise, scale=recipe.scale or measured.scale)
    if not measured.scale > 0:
        raise MpflowError(f"{scan.source}: it holds no signal")
    return measured
