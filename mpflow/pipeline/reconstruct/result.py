"""A finished reconstruction, and its files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import nibabel as nib
import numpy as np

from mpflow.pipeline.failures import explaining_failures
from mpflow.pipeline.reconstruct.files import (
    check_result_files,
    earlier_companions,
    sidecar_path,
    std_path,
)
from mpflow.pipeline.reconstruct.plan import Plan
from mpflow.protocols import Acquisition, complete
from mpflow.registry import registry
from mpflow.scans.atomic import atomic
from mpflow.scans.types import Forms
from mpflow.scans.write import nifti, write_image


@attrs.frozen(eq=False)
class Reconstruction:
    """Arrays are float32 or complex64, in the scan's units."""

    data: np.ndarray
    std: np.ndarray | None
    """The standard deviation of a posterior draw, with more than one sample."""
    complex_image: np.ndarray | None
    """With its phase, for k-space."""
    affine: np.ndarray
    forms: Forms
    misfit: float
    """The RMS of A x − y over the noise level: about 1, or less, where the data is honoured."""
    inferred: Mapping[str, Any]
    """What was worked out from the files: operator, noise, scale, motion."""
    plan: Plan
    provenance: Mapping[str, Any]
    """The recipe, versions and hashes of the run."""
    extras: Mapping[str, np.ndarray]
    """What the operator hands on, such as `coil_maps`. Each is also an attribute."""
    inputs: tuple[Path, ...] = ()
    """The files that it was made from, which `save` never replaces."""

    @property
    def image(self) -> nib.Nifti1Image:
        return nifti(self.data, self.affine, self.forms)

    @property
    def record(self) -> dict[str, Any]:
        """What the sidecar holds."""
        return {**self.provenance, "inferred": self.inferred, "misfit": self.misfit}

    def __getattr__(self, name: str) -> np.ndarray | None:
        """An extra that another operator would have given is None."""
        offered = (complete(Acquisition, e.target).extras for e in registry().of_kind("operator"))
        if name != "extras" and (name in self.extras or any(name in names for names in offered)):
            return self.extras.get(name)
        raise AttributeError(name)

    @explaining_failures
    def save(self, path: str | Path, texts: Mapping[Path, str] | None = None) -> None:
        """Write the image, its sidecar, any std map and these further files: all, or none.

        The std map and the report of an earlier result of this name are removed in the same step.
        """
        path = Path(path)
        check_result_files(path, self.plan.recipe, texts or (), self.inputs)
        texts = {sidecar_path(path): json.dumps(self.record, indent=2) + "\n", **(texts or {})}
        images = ({} if self.std is None else {std_path(path): self.std}) | {path: self.data}
        with atomic(*texts, *images, stale=lambda: earlier_companions(path)) as drafts:
            for draft, text in zip(drafts, texts.values(), strict=False):
                draft.write_text(text, encoding="utf-8", errors="backslashreplace")
            for draft, volume in zip(drafts[len(texts) :], images.values(), strict=True):
                write_image(draft, volume, self.affine, self.forms)
