"""Bringing the contrasts of one visit into register for training."""

import numpy as np
from nibabel.affines import from_matvec

from mpflow.errors import MpflowError
from mpflow.registration.metric import choose_patches
from mpflow.registration.motion import find_motion
from mpflow.registration.pair import Pair
from mpflow.registration.refine import refine
from mpflow.scans.resample import carry_mask, resample
from mpflow.scans.types import Image


def _same_grid(a: Image, b: Image) -> bool:
    return a.data.shape == b.data.shape and np.allclose(a.affine, b.affine, atol=1e-3)


def _exact_motion(moving: Image, fixed: Image) -> np.ndarray:
    """A reconstruction ignores a small motion, but in training it would teach distrust."""
    placed = find_motion(moving, fixed)
    if placed.moved or not placed.confirmed:
        return placed.motion
    pair = Pair.of(moving, fixed)
    if (patches := choose_patches(pair.fixed_level, pair.moving_level, placed.motion)) is None:
        return placed.motion
    motion, settled = refine(patches, pair.moving_level, placed.motion, pair.plane)
    return pair.in_true_mm(motion) if settled else placed.motion


def _motion_through(moving: Image, placed: list[tuple[Image, np.ndarray]]) -> np.ndarray:
    """Some contrasts, such as FLAIR and T1, may match too weakly, so each placed one is tried."""
    refusals = []
    for fixed, motion in placed:
        try:
            return _exact_motion(moving, fixed) @ motion
        except MpflowError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def find_motions(images: dict[str, Image], registered: bool) -> dict[str, np.ndarray]:
    """From mm in the first image to mm in each. `registered` trusts those that share a grid."""
    first, *rest = images
    motions = {first: np.eye(4)}
    for name in rest:
        placed = [(images[known], motion) for known, motion in motions.items()]
        twins = [motion for image, motion in placed if _same_grid(image, images[name])]
        motions[name] = twins[0] if registered and twins else _motion_through(images[name], placed)
    return motions


def moved_onto(image: Image, affine: np.ndarray, box: tuple[slice, ...]) -> np.ndarray:
    """The image on a box of a grid. It is zero where it was masked or does not reach."""
    affine = affine @ from_matvec(np.eye(3), [side.start for side in box])
    rows, cols, slices = (int(side.stop - side.start) for side in box)
    shape = rows, cols, slices
    known = carry_mask(image.data != 0, np.linalg.solve(image.affine, affine), shape)
    return resample(image, affine, shape) * known
