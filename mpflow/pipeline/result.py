"""A finished reconstruction, and its files."""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs
import nibabel as nib
import numpy as np
from torch import Tensor

from mpflow.pipeline.case import Case
from mpflow.pipeline.failures import explaining_failures
from mpflow.pipeline.provenance import provenance
from mpflow.pipeline.result_files import (
    check_result_files,
    earlier_companions,
    sidecar_path,
    std_path,
)
from mpflow.recipe import Recipe
from mpflow.scans.atomic import atomic
from mpflow.scans.write import nifti, write_image


@attrs.frozen(eq=False)
class Reconstruction:
    """Arrays are float32 or complex64, in the scan's units."""

    data: np.ndarray
    std: np.ndarray | None
    """The standard deviation of a posterior draw, with more than one sample."""
    complex_image: np.ndarray | None
    """With its phase, for k-space."""
    recipe: Recipe
    case: Case
    solution: Tensor
    """x as the solver left it, in the problem's units."""
    inputs: tuple[Path, ...] = ()
    """The files that it was made from, which `save` never replaces."""

    @cached_property
    @explaining_failures
    def misfit(self) -> float:
        """The RMS of A x − y over the noise level: about 1, or less, where the data is honoured."""
        return self.case.problem.misfit(self.solution)

    @property
    def affine(self) -> np.ndarray:
        return self.case.affine

    @property
    def image(self) -> nib.Nifti1Image:
        return nifti(self.data, self.affine, self.case.forms)

    @property
    def inferred(self) -> Mapping[str, Any]:
        """What was worked out from the files: operator, noise, scale, motion."""
        return self.case.inferred

    @property
    def coil_maps(self) -> np.ndarray | None:
        """(coils, rows, cols, slices), for k-space."""
        return self.case.measured.extras.get("coil_maps")

    @explaining_failures
    def save(self, path: str | Path, texts: Mapping[Path, str] | None = None) -> None:
        """Write the image, its sidecar, any std map and these further files: all, or none.

        The std map and the report of an earlier result of this name are removed in the same step.
        """
        path = Path(path)
        check_result_files(path, self.recipe, texts or (), self.inputs)
        record = provenance(self.recipe, self.case.operator_name) | {
            "inferred": self.inferred,
            "misfit": self.misfit,
        }
        texts = {sidecar_path(path): json.dumps(record, indent=2) + "\n", **(texts or {})}
        images = ({} if self.std is None else {std_path(path): self.std}) | {path: self.data}
        with atomic(*texts, *images, stale=lambda: earlier_companions(path)) as drafts:
            for draft, text in zip(drafts, texts.values(), strict=False):
                draft.write_text(text, encoding="utf-8", errors="backslashreplace")
            for draft, volume in zip(drafts[len(texts) :], images.values(), strict=True):
                write_image(draft, volume, self.affine, self.case.forms)
