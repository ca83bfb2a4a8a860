"""Choosing a visit's reference, and registering every other series to it."""

from collections.abc import Sequence
from itertools import product

import attrs
import numpy as np
from nibabel.affines import apply_affine, from_matvec

from mpflow.errors import MpflowError
from mpflow.pipeline.visit.series import Series
from mpflow.protocols import Progress
from mpflow.registration.motion import find_motion
from mpflow.registration.pair import Pair
from mpflow.registration.stacks import fit_stack, for_registration, register_stacks
from mpflow.scans.limits import check_size
from mpflow.scans.types import Grid, Image

_BRAIN_MM = 140  # a field of view this wide holds an adult's brain in any direction
_COVERS = 0.8  # of that, or of the widest input
_TRIES = 3  # references that are tried, and placed series that a series is tried against
Unit = list[Series]  # stacks that are in register with each other


def _narrowest_side(series: Series) -> float:
    return float((series.image.spacing * series.image.data.shape).min())


def best_references(series: Sequence[Series]) -> list[Series]:
    """Those that cover the brain, the sharpest first. Other contrasts register best to a T2."""
    enough = _COVERS * min(max(map(_narrowest_side, series)), _BRAIN_MM)
    return sorted(
        series,
        key=lambda s: (
            _narrowest_side(s) < enough,
            round(float(s.image.spacing.max()), 1),
            s.label != "T2w",
            -_narrowest_side(s),
        ),
    )


def grid_of(reference: Image, voxel: float) -> Grid:
    """The reference's axes and field of view, with cubic voxels of exactly this size."""
    extent = np.array(reference.data.shape)
    sizes = np.maximum(np.round(extent * reference.spacing / voxel), 1)
    check_size(shape := (int(sizes[0]), int(sizes[1]), int(sizes[2])), "the visit's grid")
    left, _, right = np.linalg.svd(reference.affine[:3, :3] / reference.spacing)
    axes = left @ right * voxel  # the nearest square axes, where a gantry's tilt has sheared them
    centre = apply_affine(reference.affine, (extent - 1) / 2)
    return shape, from_matvec(axes, centre - axes @ ((sizes - 1) / 2))


def _overlap(one: Series, other: Series) -> bool:
    try:
        Pair.of(one.image, other.image).require_overlap()
    except MpflowError:
        return False
    return True


def _units(group: Sequence[Series], register: bool) -> tuple[list[Unit], list[Series]]:
    """The stacks of one contrast in register, and those that do not fit the rest."""
    motions, causes = register_stacks([one.image for one in group], register)
    unit = [attrs.evolve(group[index], motion=motion) for index, motion in motions.items()]
    apart = [index for index in causes if not _overlap(group[index], unit[0])]  # as two slabs are
    misfits = [
        group[index].leave_out(cause) for index, cause in causes.items() if index not in apart
    ]
    return [unit, *([group[index]] for index in apart)], misfits


def _moved(unit: Unit, change: np.ndarray) -> Unit:
    return [attrs.evolve(one, motion=one.motion @ change) for one in unit]


def _attached(unit: Unit, placed: Sequence[Series], register: bool) -> Unit:
    """The unit in the reference's space, by way of any series that is there already.

    It must also look like the stacks of its own contrast, where it overlaps one.
    """
    if not register:
        return unit
    alike = [one for one in placed if one.label == unit[0].label and _overlap(one, unit[0])]
    errors = []
    for target, one in list(product(alike or placed, unit))[:_TRIES]:
        try:
            pair = one.placed, target.placed
            return _moved(unit, fit_stack(*pair) if alike else find_motion(*pair).motion)
        except MpflowError as error:
            errors.append(error)
    return [one.leave_out(errors[0]) for one in unit]


def _around(
    reference: Series, units: Sequence[Unit], misfits: Sequence[Series], register: bool
) -> list[Series]:
    [own] = (unit for unit in units if reference in unit)
    own = _moved(own, np.linalg.inv(reference.motion))
    done = sorted(own, key=lambda one: one.name != reference.name)
    for unit in sorted(units, key=lambda unit: unit[0].label != "T2w"):
        if reference not in unit:
            done += _attached(unit, [one for one in done if not one.left_out], register)
    for one in misfits:  # it may be the stack that it did not fit which is of another head
        placed = [other for other in done if not other.left_out]
        doubted = any(other.left_out and other.label == one.label for other in done)
        done += (
            _attached([attrs.evolve(one, left_out=None)], placed, register) if doubted else [one]
        )
    return done


def place_series(
    series: Sequence[Series], reference: Series | None, register: bool, progress: Progress
) -> tuple[list[Series], str]:
    """Each series with its motion or the reason why it is left out, and the reference's name."""
    groups: dict[str | None, list[Series]] = {}
    for one in sorted(series, key=lambda one: one is not reference):
        prepared = attrs.evolve(one, image=for_registration(one.image))
        groups.setdefault(one.label, []).append(prepared)
    units: list[Unit] = []
    misfits: list[Series] = []
    for done, group in enumerate(groups.values()):
        progress("registering", done, len(groups))
        found = _units(group, register)
        units, misfits = units + found[0], misfits + found[1]
    kept = [one for unit in units for one in unit]
    choices = (
        [one for one in kept if one.name == reference.name] if reference else best_references(kept)
    )
    if not choices and reference:
        [cause] = (one.left_out for one in misfits if one.name == reference.name)
        raise MpflowError(f"{reference.name}: it cannot be the reference, as {cause}")
    attempts = []
    for choice in choices[:_TRIES]:  # the best may be the one that is of another head
        placed = _around(choice, units, misfits, register)
        attempts.append((sum(not one.left_out for one in placed), placed, choice.name))
        if 2 * attempts[-1][0] > len(series):
            break
    _, placed, name = max(attempts, key=lambda attempt: attempt[0])
    by_name = {one.name: one for one in placed}
    return [attrs.evolve(by_name[one.name], image=one.image) for one in series], name
