"""Which scans of a visit to reconstruct, and with which aux."""

from collections.abc import Sequence
from pathlib import Path

import attrs
import nibabel as nib
import numpy as np

from mpflow.data.bids import Visit, entities
from mpflow.errors import unknown
from mpflow.pipeline.visit.labels import after_contrast_agent, below_the_head, covered_share
from mpflow.scans.contrasts import contrast_of
from mpflow.scans.formats.nifti import affine_in_mm

COARSE_MM = 1.25
_THICK_MM = 2.0  # 3-D scans are finer than this, and 2-D clinical slices are thicker
_WHOLE_BRAIN = 0.8  # a tilted or cropped view of the brain may miss a few corners of the scan


@attrs.frozen
class Pair:
    scan: Path
    aux: Path | None


@attrs.frozen
class Choice:
    """What the user asked for. Without `contrasts`, all of T1w, T2w, FLAIR, PDw and T2starw."""

    contrasts: Sequence[str] = ()
    aux_contrast: str | None = None  # "none" for no aux
    sharp_too: bool = False  # blur does not show in a header


def check_contrasts(visits: Sequence[Visit], choice: Choice) -> None:
    """A misspelt aux contrast would otherwise leave every scan unguided."""
    present = {name for visit in visits for name in visit.scans}
    for name in (*choice.contrasts, choice.aux_contrast):
        if name is not None and name not in {*present, "none"}:
            raise unknown("contrast", name, present)


def _coarsest(path: Path) -> float:
    """The longest side of a voxel in mm, from the header alone. Infinite if it is unreadable."""
    try:
        image = nib.load(path)
        sizes = zip(np.linalg.norm(affine_in_mm(image)[:3, :3], axis=0), image.shape, strict=False)  # type: ignore[attr-defined]
        longest = max(float(size) for size, count in sizes if count > 1)
    except Exception:  # of any type; the reader names the cause when the scan's turn comes
        return np.inf
    return round(longest, 2) if longest > 0 else np.inf


def pair_scans(visit: Visit, choice: Choice) -> list[Pair]:
    """Each coarse scan, with the scan of another contrast from its visit that guides it best."""
    asked = {*choice.contrasts, choice.aux_contrast}
    contrast = {
        path: name
        for name, paths in visit.scans.items()
        for path in paths
        if contrast_of(path) or name in asked  # not masks and maps
    }
    size = {path: _coarsest(path) for path in contrast}

    def aux_of(scan: Path) -> Path | None:
        def rank(aux: Path) -> tuple[float, ...]:
            shared = entities(aux).items() & entities(scan).items()  # such as the run
            covered = covered_share(scan, aux)
            return (
                covered == 0,
                below_the_head(aux) != below_the_head(scan),
                covered < _WHOLE_BRAIN,
                size[aux] > _THICK_MM,
                after_contrast_agent(aux),  # what it enhances has no edge in the scan
                max(size[aux], COARSE_MM),
                contrast[aux] != "t1",  # the prior was mostly trained with T1w as the aux
                -len(shared),
            )

        others = [path for path in contrast if contrast[path] != contrast[scan]]
        allowed = [path for path in others if choice.aux_contrast in (None, contrast[path])]
        return min(allowed, key=rank, default=None)

    pairs = [
        Pair(path, aux_of(path))
        for path, name in contrast.items()
        if (not choice.contrasts or name in choice.contrasts)
        and (choice.sharp_too or size[path] > COARSE_MM)
    ]
    # An unreadable aux fails the scan that needs it; that is one failure, and not two.
    needed = {pair.aux for pair in pairs if size[pair.scan] < np.inf}
    return [pair for pair in pairs if size[pair.scan] < np.inf or pair.scan not in needed]
