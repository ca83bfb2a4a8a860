"""Registering stacks of one contrast to each other, and finding any that does not fit the rest."""

from collections.abc import Sequence

import numpy as np

from mpflow.errors import MpflowError
from mpflow.registration.motion import find_motion
from mpflow.scans.intensity import TISSUE, intensity_scale
from mpflow.scans.resample import blurred, carry_mask, resample
from mpflow.scans.types import Image

# Real stacks of one contrast correlated by 0.8 or more, and those of two by 0.55 at most.
_ALIKE = 0.65
_ANCHORS = 3  # stacks that are tried as the one that the others must fit


def correlation(image: Image, other: Image, motion: np.ndarray) -> float:
    """Within the tissue that both cover, at the resolution of the thicker slices."""
    resolution = np.full(3, 1.2 * max(image.spacing.max(), other.spacing.max()))
    first, second = (blurred(i, resolution, resolution / 2) for i in (image, other))
    affine, shape = motion @ first.affine, first.data.shape
    pair = np.stack([first.data, resample(second, affine, shape)])
    pair /= np.array([intensity_scale(volume) or 1 for volume in pair])[:, None, None, None]
    inside = np.ones(second.data.shape, bool)
    shared = carry_mask(inside, np.linalg.solve(second.affine, affine), shape)
    tissue = pair[:, shared & (pair > TISSUE).any(0)]
    return float(np.corrcoef(tissue)[0, 1]) if tissue.size and tissue.std(1).all() else 0.0


def fit_stack(image: Image, anchor: Image, register: bool = True) -> np.ndarray:
    """The motion from the anchor's millimetres to the image's. Another contrast is refused."""
    if not register:
        return np.eye(4)
    motion = find_motion(image, anchor).motion
    if (alike := correlation(anchor, image, motion)) < _ALIKE:
        raise MpflowError(
            f"{image.source}: it does not look like {anchor.source} (correlation {alike:.2f}), "
            "so it is of another contrast, or spoilt"
        )
    return motion


def register_stacks(
    images: Sequence[Image], register: bool = True
) -> tuple[dict[int, np.ndarray], dict[int, str]]:
    """By index: the motion of each stack that fits, the anchor's first, and why the rest do not.

    The anchor is the first stack, unless most of the others fit each other and not it.
    """
    attempts = []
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
