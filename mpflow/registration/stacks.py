"""Registering stacks of one contrast to each other, and finding any that does not fit the rest."""

from collections.abc import Sequence

import attrs
import numpy as np
from scipy import ndimage

from mpflow.errors import MpflowError
from mpflow.registration.motion import find_motion
from mpflow.scans.guide_intensity import as_guide
from mpflow.scans.intensity import TISSUE, intensity_scale
from mpflow.scans.resample import blurred, carry_mask, resample
from mpflow.scans.types import Image

# In a real visit, stacks of one contrast correlated by 0.81 to 0.93 and those of two by 0.66 at
# most; 1 of 21 simulated pairs of two passed. A T1 before and after contrast agent can pass too.
_ALIKE = 0.7
_ANCHORS = 3  # stacks that are tried as the one that the others must fit
_SHADING_MM = 20  # a standard deviation; what changes more slowly is the coil's doing
_BLANK = 0.4  # of the brightness of the slices on either side
_FEWEST = 200  # voxels in common, below which a correlation says little


def for_registration(image: Image) -> Image:
    """With air at zero and blank slices filled, as an offset or a dark band misleads the match."""
    image, axis = as_guide(image), int(image.spacing.argmax())
    slices = np.moveaxis(image.data, axis, 0)
    means = slices.mean((1, 2))
    if not (blank := means < _BLANK * ndimage.grey_closing(means, 5)).any():
        return image
    kept = np.flatnonzero(~blank)
    places = np.interp(np.arange(len(means)), kept, np.arange(len(kept)))
    before, after = (slices[kept[side(places).astype(int)]] for side in (np.floor, np.ceil))
    return attrs.evolve(image, data=np.moveaxis((before + after) / 2, 0, axis))


def correlation(image: Image, other: Image, motion: np.ndarray) -> float | None:
    """Within the tissue that both cover, at the resolution of the thicker slices.

    The head's outline is left out, as all contrasts share it, and shading is divided out.
    """
    resolution = np.full(3, 1.2 * max(image.spacing.max(), other.spacing.max()))
    first, second = (blurred(i, resolution, resolution / 2) for i in (image, other))
    own, theirs = (i.data > TISSUE * intensity_scale(i.data) for i in (first, second))
    affine, shape = motion @ first.affine, first.data.shape
    shared = own & carry_mask(theirs, np.linalg.solve(second.affine, affine), shape)
    shared = ndimage.binary_erosion(shared, border_value=1)
    if shared.sum() < _FEWEST:
        return None

    def smooth(volume: np.ndarray) -> np.ndarray:
        sigma = _SHADING_MM / first.spacing
        return ndimage.gaussian_filter(volume * shared, sigma, mode="constant")[shared]

    weight = smooth(np.ones(shape, "f4"))
    pair = [v[shared] * weight / smooth(v) for v in (first.data, resample(second, affine, shape))]
    return float(np.corrcoef(pair)[0, 1]) if np.std(pair, 1).all() else None


def fit_stack(image: Image, anchor: Image, register: bool = True) -> np.ndarray:
    """The motion from the anchor's millimetres to the image's. Another contrast is refused."""
    if not register:
        return np.eye(4)
    motion = find_motion(image, anchor).motion
    if (alike := correlation(anchor, image, motion)) is not None and alike < _ALIKE:
        raise MpflowError(
            f"{image.source}: it does not look like {anchor.source} (correlation {alike:.2f}), "
            "so it is of another contrast or another head, or spoilt"
        )
    return motion


def register_stacks(
    images: Sequence[Image], register: bool = True
) -> tuple[dict[int, np.ndarray], dict[int, str]]:
    """By index: the motion of each stack that fits, the anchor's first, and why the rest do not.

    The anchor is the first stack, unless most of the others fit each other and not it.
    """
    images, attempts = [for_registration(image) for image in images], []
    for anchor in range(min(len(images), _ANCHORS)):
        motions, causes = {anchor: np.eye(4)}, {}
        for index in (index for index in range(len(images)) if index != anchor):
            try:
                motions[index] = fit_stack(images[index], images[anchor], register)
            except MpflowError as error:
                causes[index] = str(error)
        attempts.append((motions, causes))
        if len(motions) >= len(causes):
            break
    return max(attempts, key=lambda attempt: len(attempt[0]))
