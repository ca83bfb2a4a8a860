"""Degrading a sharp image, to try a method where the truth is known."""

from pathlib import Path

import attrs
import numpy as np
import torch

from mpflow.errors import MpflowError
from mpflow.pipeline.failures import explaining_failures
from mpflow.protocols import ForwardOperator
from mpflow.recipe import RecipeSource, Settings, load_recipe
from mpflow.scans.atomic import atomic, check_outputs
from mpflow.scans.geometry import regrid
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.read import Source, read_image
from mpflow.scans.types import Image, KSpace
from mpflow.scans.write import write_scan
from mpflow.solver.operators import build_operator, measure


@attrs.frozen(eq=False)
class Simulation:
    """`scan` can be passed to `reconstruct`."""

    scan: Image | KSpace
    operator: ForwardOperator
    noise: float
    """The standard deviation of each real number measured, in the image's units."""

    @property
    def acceleration(self) -> float | None:
        """The rate that a k-space mask achieved."""
        return float(1 / self.scan.mask.mean()) if isinstance(self.scan, KSpace) else None


def _as_scan(measured: torch.Tensor, operator: ForwardOperator, truth: Image) -> Image | KSpace:
    y, is_kspace = measured.numpy(), operator.is_kspace(measured)
    if y.ndim < 3 or (y.ndim > 3 and not is_kspace) or is_kspace != measured.is_complex():
        raise MpflowError(
            "this operator's measurement is not one image of real numbers, nor complex k-space, "
            "so it cannot be saved"
        )
    if not is_kspace:
        affine = regrid(truth.affine, truth.data.shape, y.shape)
        return Image(y, affine, truth.source, truth.contrast, forms=truth.forms)
    mask = np.asarray(operator.sampled, bool) & np.ones((*y.shape[-3:-1], 1), bool)
    coils = y.reshape(-1, *y.shape[-3:])
    return KSpace(coils, mask, truth.source, truth.contrast, spacing=tuple(truth.spacing))


@explaining_failures
def simulate(
    image: Source,
    output: str | Path | None = None,
    *,
    recipe: RecipeSource = "default-simulation",
    settings: Settings = (),
    noise: float = 0.01,
    rician: bool = False,
    seed: int | None = None,
) -> Simulation:
    """Measure a sharp image with a recipe's operator. `noise` is a share of bright tissue.

    An image is saved as .nii.gz or .nii, and k-space as fastMRI .h5.
    """
    chosen = load_recipe(load_recipe(recipe, settings), {} if seed is None else {"seed": seed})
    if chosen.operator is None:
        raise MpflowError("the recipe has no operator to simulate; try --recipe thick5 or kspace4")
    if not 0 <= noise <= 1:
        raise MpflowError(f"noise is a share of bright tissue from 0 to 1, not {noise}")
    if output is not None:
        check_outputs([Path(output)], [image, *chosen.files()])
    truth, generator = read_image(image), torch.Generator().manual_seed(chosen.seed)
    operator, _ = build_operator(chosen.operator, truth.data.shape, generator)
    level = noise * intensity_scale(truth.data)
    y = measure(operator, torch.from_numpy(truth.data), level, generator, rician)
    scan = _as_scan(y, operator, truth)
    if output is not None:
        with atomic(Path(output)) as [draft]:
            write_scan(draft, scan)
    return Simulation(scan, operator, level)
