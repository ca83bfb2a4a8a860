"""The rigid motion between two images of one head, or the reason why there is none."""

import attrs
import numpy as np

from mpflow.errors import MpflowError
from mpflow.registration.match import pooled_match
from mpflow.registration.metric import choose_patches
from mpflow.registration.mirror import mirrored_starts
from mpflow.registration.pair import Pair
from mpflow.registration.placement import Degrade, Placement, place, with_match
from mpflow.registration.refine import clearly_better, refine
from mpflow.scans.types import Image

_MIRROR_LEAD = 0.1  # by which a mirror image must match better; real ones led by 0.2 or more
_UNMISTAKABLE = 0.6  # about twice the best match of a real head with its mirror image
_NEAR_MM = 3  # a motion this small needs no search; chosen by trial
_THICK_MM = 3.5  # the resolution of the comparison; thicker slices hide folds that it relies on
_POOLED_MATCH = 0.35  # the least for one head; thick stacks of two different heads reached 0.30


def _better_mirror_image(pair: Pair, best: Placement, degrade: Degrade | None) -> Placement | None:
    """The placement of the moving image's mirror image, if that one clearly fits better."""
    fixed, moving = pair.fixed_level, pair.moving_level
    if best.match is None or best.match > 1 - _MIRROR_LEAD:
        return None
    if (shared := choose_patches(fixed, moving, best.motion)) is None:
        return None
    # A mirrored image that fits where its header puts it was flipped about the midline.
    in_place = best.confirmed and shared.distance(best.motion, np.eye(4)) < _NEAR_MM
    for start in mirrored_starts(pair, shared, not in_place and best.match < _UNMISTAKABLE):
        if (patches := choose_patches(fixed, moving, start)) is None:
            continue
        motion, _ = refine(patches, moving, start, pair.plane)
        if clearly_better(patches, moving, motion, best.motion):
            mirror = with_match(pair, patches, motion, degrade)
            if mirror.confirmed and (mirror.match or 0) >= best.match + _MIRROR_LEAD:
                return mirror
    return None


def _is_another_head(pair: Pair, best: Placement) -> bool:
    if best.match is None or best.match >= best.least_match:
        return False
    patches = choose_patches(pair.fixed_level, pair.moving_level, best.motion)
    if patches is None or pair.moving.spacing.max() <= _THICK_MM:
        return True
    return pooled_match(patches, pair.moving_level, best.motion) < _POOLED_MATCH


def find_motion(moving: Image, fixed: Image, degrade: Degrade | None = None) -> Placement:
    """The rigid motion between two images of one head. Another head, or a mirror image, is refused.

    Where `fixed` is more blurred or aliased than its voxel size says, `degrade` does the same to
    a volume on its grid, so that like is compared with like.
    """
    pair = Pair.of(moving, fixed)
    pair.require_overlap()
    best = place(pair, degrade)
    if (mirror := _better_mirror_image(pair, best, degrade)) is not None:
        raise MpflowError(
            f"{moving.source}: it does not match {fixed.source}, and seems mirrored: its mirror "
            f"image fits better (match {mirror.match:.2f} against {best.match:.2f}). One of the "
            "two files has a wrong orientation; convert them again from the scanner's files"
        )
    if _is_another_head(pair, best):
        raise MpflowError(
            f"{moving.source}: it does not match {fixed.source}, even after registration (match "
            f"{best.match:.3f}, below {best.least_match:.3f}). Is it of another head? "
            "If it is the right one and already aligned, --set register=false overrides this check"
        )
    return attrs.evolve(best, motion=pair.in_true_mm(best.motion))
