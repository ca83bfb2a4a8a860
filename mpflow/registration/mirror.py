"""Where the mirror image of the moving image would lie.

A head is nearly symmetric, so its mirror image can pass for it. The true one still fits better.
Each motion here includes a reflection.
"""

from collections.abc import Iterator
from itertools import islice

import attrs
import numpy as np
from nibabel.affines import apply_affine, from_matvec

from mpflow.registration.metric import Patches
from mpflow.registration.pair import Pair
from mpflow.registration.search import search

_LEFT_TO_RIGHT = np.array([1.0, 0, 0])
_SEARCHES = 2  # from the headers and from the centres of mass


def _reflection(normal: np.ndarray, point: np.ndarray) -> np.ndarray:
    outer = 2 * np.outer(normal, normal) / (normal @ normal)
    return from_matvec(np.eye(3) - outer, outer @ point)


def _usual_reflections(pair: Pair) -> list[np.ndarray]:
    """The usual mistakes: a reversed array axis, a sign lost in a header, or a left-right flip."""
    image = pair.moving
    middle = apply_affine(image.affine, (np.array(image.data.shape) - 1) / 2)
    flips = [_reflection(axis, middle) for axis in image.affine[:3, :3].T]
    midlines = np.zeros(3), pair.moving_level.points.mean(0)
    return flips + [_reflection(_LEFT_TO_RIGHT, point) for point in midlines]


def mirrored_starts(pair: Pair, patches: Patches, thorough: bool) -> Iterator[np.ndarray]:
    """The usual reflection that fits best; then, if `thorough`, what a search finds."""
    moving, weights = pair.moving_level, patches.weights
    yield max(_usual_reflections(pair), key=lambda flip: weights @ patches.fit(moving, flip))
    if thorough:
        flip = _reflection(_LEFT_TO_RIGHT, moving.points.mean(0))
        image = attrs.evolve(moving.image, affine=flip @ moving.image.affine)
        found = search(pair.fixed_level, attrs.evolve(moving, image=image), pair.plane)
        yield from (flip @ motion for motion in islice(found, _SEARCHES))
