"""A finished visit, and its files."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import nibabel as nib
import numpy as np

from mpflow.pipeline.failures import explaining_failures
from mpflow.pipeline.visit.series import Series
from mpflow.scans.atomic import atomic, check_outputs
from mpflow.scans.types import Image
from mpflow.scans.write import nifti, write_image

RECORD, REPORT = "visit.mpflow.json", "report.html"
_RAS_TO_LPS = np.diag([-1, -1, 1, 1])


def itk_transform(motion: np.ndarray) -> str:
    """ITK's text format. Like `motion`, it takes a point in the result to that in the input."""
    lps = _RAS_TO_LPS @ motion @ _RAS_TO_LPS
    numbers = " ".join(f"{value:.12g}" for value in (*lps[:3, :3].ravel(), *lps[:3, 3]))
    return (
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        f"Parameters: {numbers}\nFixedParameters: 0 0 0\n"
    )


def earlier_files(folder: Path, record: str = RECORD) -> list[Path]:
    """What the record in a folder says that an earlier visit wrote there."""
    try:
        paths = [folder / name for name in json.loads((folder / record).read_bytes())["files"]]
        return [path for path in paths if path.resolve().is_relative_to(folder.resolve())]
    except (OSError, ValueError, LookupError, TypeError):
        return []


@attrs.frozen(eq=False)
class VisitResult:
    """After a dry run there are no volumes, and `record` holds only the plan."""

    volumes: Mapping[str, Image]
    """By label, such as "T2w" or "ce-gad_T1w". They share one grid."""
    stds: Mapping[str, np.ndarray]
    series: tuple[Series, ...]
    record: Mapping[str, Any]
    """What visit.mpflow.json holds."""
    inputs: tuple[Path, ...]
    """The files that it was made from, which `save` never replaces."""

    @property
    def images(self) -> dict[str, nib.Nifti1Image]:
        return {label: nifti(v.data, v.affine, v.forms) for label, v in self.volumes.items()}

    @property
    def left_out(self) -> dict[str, str]:
        """The reason for each series that was not used, by its name."""
        return {series.name: series.left_out for series in self.series if series.left_out}

    @explaining_failures
    def save(
        self,
        folder: str | Path,
        further: Mapping[str, str | bytes] | None = None,
        rename: Callable[[str], str] = str,
    ) -> None:
        """Write the images, transforms, record and these further files: all, or none.

        What an earlier visit wrote in this folder is removed in the same step. `rename` gives
        each file its name from the usual one, such as "T2w.nii.gz".
        """
        folder = Path(folder)
        images = {f"{label}.nii.gz": volume for label, volume in self.volumes.items()}
        for label, std in self.stds.items():
            images[f"{label}_std.nii.gz"] = attrs.evolve(self.volumes[label], data=std)
        placed = (series for series in self.series if not series.left_out)
        transforms = {f"transforms/{s.name}.tfm": itk_transform(s.motion) for s in placed}
        others = {**transforms, **(further or {})}
        files = [*map(rename, [*images, *others])]
        others[RECORD] = json.dumps({**self.record, "files": files}, indent=2) + "\n"
        paths = [folder / rename(name) for name in (*others, *images)]
        stale = partial(earlier_files, folder, rename(RECORD))
        check_outputs([*paths, *stale()], self.inputs)
        with atomic(*paths, stale=stale) as drafts:
            for draft, content in zip(drafts, others.values(), strict=False):
                if isinstance(content, str):
                    content = content.encode(errors="backslashreplace")
                draft.write_bytes(content)
            for draft, image in zip(drafts[len(others) :], images.values(), strict=True):
                write_image(draft, image.data, image.affine, image.forms)
