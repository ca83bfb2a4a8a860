"""The heads of a BIDS dataset that have lesion labels."""

from collections.abc import Sequence
from pathlib import Path

import attrs
import nibabel as nib
import numpy as np
from scipy import ndimage
from torch import Tensor

from mpflow.data.bids import find_visits
from mpflow.errors import MpflowError
from mpflow.pipeline.evaluate.metrics import head_region
from mpflow.pipeline.evaluate.truth_grid import Grid
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.read import read_image
from mpflow.scans.types import Forms, Image
from mpflow.scans.write import nifti

_RIM = 3  # skull stripping gives all contrasts one outline, which a guided method copies for free
_UNIT = 8  # slices are cut to a multiple of this, so that every factor divides them


@attrs.frozen
class Files:
    """Where a subject's images are."""

    subject: str
    scans: Sequence[Path]  # one for each contrast asked for
    labels: Path


@attrs.frozen(eq=False)
class Subject:
    """Some axial slices of a head, in RAS order."""

    name: str
    images: Sequence[Image]  # the truth, then any aux
    lesion: np.ndarray
    peak: float  # bright tissue of the truth's whole volume

    @property
    def truth(self) -> Image:
        return self.images[0]

    @property
    def region(self) -> np.ndarray:
        head = head_region(self.truth.data, self.peak).numpy()
        return ndimage.binary_erosion(head, iterations=_RIM, axes=(0, 1))

    def through_lesion(self, slices: int) -> "Subject":
        """The run of slices that holds the most lesion, cut to the head."""
        count = min(slices, self.lesion.shape[2])
        start = int(np.convolve(self.lesion.sum((0, 1)), np.ones(count), "valid").argmax())
        depth = slice(start, start + count)
        head = head_region(self.truth.data[..., depth], self.peak)
        box = (_around(head.any((1, 2))), _around(head.any((0, 2))), depth)
        affine = self.truth.affine @ nib.affines.from_matvec(np.eye(3), [s.start for s in box])
        images = [attrs.evolve(i, data=i.data[box].copy(), affine=affine) for i in self.images]
        return attrs.evolve(self, images=images, lesion=self.lesion[box].copy())


def _around(occupied: Tensor) -> slice:
    first, last = occupied.nonzero()[[0, -1], 0].tolist()
    size = min((last - first) // _UNIT + 2, len(occupied) // _UNIT) * _UNIT
    start = min(max((first + last + 1 - size) // 2, 0), len(occupied) - size)
    return slice(start, start + size)


def find_labelled(root: Path, contrasts: Sequence[str]) -> list[Files]:
    """Each subject's first visit that has these contrasts and labels."""
    found: dict[str, Files] = {}
    for visit in find_visits(root):
        folder = root / "derivatives/lesions" / visit.subject / (visit.session or "") / "anat"
        labels = sorted(folder.glob("sub-*_dseg.nii*"))
        if labels and all(contrast in visit.scans for contrast in contrasts):
            scans = [visit.scans[contrast][0] for contrast in contrasts]
            found.setdefault(visit.subject, Files(visit.subject, scans, labels[0]))
    if not found:
        raise MpflowError(
            f"{root}: no subject has {' and '.join(contrasts)} scans, and labels as "
            "derivatives/lesions/sub-*/anat/sub-*_dseg.nii.gz"
        )
    return list(found.values())


def load_subject(files: Files) -> Subject:
    """The whole head. Its other images must lie on the first one's grid."""
    stored = read_image(files.scans[0])
    if not (peak := intensity_scale(stored.data)) > 0:
        raise MpflowError(f"{stored.source}: it holds no signal")
    upright = read_image(nib.as_closest_canonical(nifti(stored.data, stored.affine, Forms())))
    truth = attrs.evolve(upright, source=stored.source)
    grid = Grid(truth)
    others = [Image(grid.read(path).numpy(), truth.affine, str(path)) for path in files.scans[1:]]
    return Subject(
        files.subject, [truth, *others], grid.read_labels(files.labels).numpy() > 0, peak
    )
