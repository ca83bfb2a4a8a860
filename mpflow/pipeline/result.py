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
from mpflow.pipeline.provenance import provenance
from mpflow.recipe import Recipe
from mpflow.scans.atomic import atomic
from mpflow.scans.write import companion, nifti, write_image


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

    @cached_property
    def misfit(self) -> float:
        """The RMS of A x − y over the noise level: about 1, or less, where the data is honoured."""
        return self.case.problem.misfit(self.solution)

    @property
    def affine(self) -> np.ndarray:
        return self.case.affine

    @property
    def image(self) -> nib.Nifti1Image:
        return nifti(self.data, self.affine)

    @property
    def inferred(self) -> Mapping[str, Any]:
        """What was worked out from the files: operator, noise, scale, motion."""
        return self.case.inferred

    @property
    def coil_maps(self) -> np.ndarray | None:
        """(coils, rows, cols, slices), for k-space."""
        return self.case.measured.extras.get("coil_maps")

    def save(self, path: str | Path, texts: Mapping[Path, str] | None = None) -> None:
        """Write the image, its sidecar, any std map and these further files: all, or none."""
        path = Path(path)
        record = provenance(self.recipe, self.case.operator_name) | {
            "inferred": self.inferred,
            "misfit": self.misfit,
        }
        texts = {sidecar_path(path): json.dumps(record, indent=2) + "\n", **(texts or {})}
        images = {path: self.data} | ({} if self.std is None else {std_path(path): self.std})
        with atomic(*texts, *images) as drafts:
            for draft, text in zip(drafts, texts.values(), strict=False):
                draft.write_text(text, encoding="utf-8")
            for draft, volume in zip(drafts[len(texts) :], images.values(), strict=True):
                write_image(draft, volume, self.affine)


def sidecar_path(output: Path) -> Path:
    return companion(output, ".mpflow.json")


def std_path(output: Path) -> Path:
    return companion(output, "_std.nii.gz")


def report_path(output: Path) -> Path:
    return companion(output, "_report.html")
