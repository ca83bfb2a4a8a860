"""A stack of slices with its flaws corrected, and an account of what was done."""

from typing import Any

import attrs
import numpy as np

from mpflow.toolkit import intensity_scale
from mpflow_operators.image.flaws.account import blanks_account, passes_account
from mpflow_operators.image.flaws.banding import find_banding
from mpflow_operators.image.flaws.blanks import find_blanks
from mpflow_operators.image.flaws.comparison import ACROSS
from mpflow_operators.image.flaws.gaps import even_spacing
from mpflow_operators.image.flaws.passes import find_changes, undo
from mpflow_operators.image.profiles.matrices import along, profile_matrix, spline_matrix

_PIXEL_MM = 2.0  # slices are compared at this size; finer detail seldom lasts to the next slice
_MOST_PIXELS = 128  # along a side, which bounds the time where a header's sizes are wrong
_BLUR = 2.0  # FWHM in those pixels, so that differences between pixels are true gradients
_SPLINE = 5  # the highest order that SciPy has; it keeps the most detail
_NARROWEST = 8  # pixels; an empty strip narrower than this may be a dark part of the head


@attrs.frozen(eq=False)
class Repaired:
    """The result lies midway between the passes, in place and in gain."""

    # With gains evened out and in-plane motion undone. A blank slice is interpolated from the
    # others, and is no measurement. It is the very array that was given if nothing was found.
    data: np.ndarray
    usable: np.ndarray  # a bool for each slice; False where it is blank
    offsets: np.ndarray  # slice i was measured at index i + offsets[i]
    findings: dict[str, Any] = attrs.field(factory=dict)  # as JSON; empty for a clean scan
    summary: str = ""  # the findings in plain words

    @classmethod
    def untouched(cls, data: np.ndarray, axis: int) -> "Repaired":
        return cls(data, np.ones(data.shape[axis], bool), np.zeros(data.shape[axis]))


def _blurred(slices: np.ndarray, pixel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Smaller slices over the same field of view, and the size of their pixels."""
    shape = np.array(slices.shape[1:])
    small = np.round(shape * pixel / _PIXEL_MM).clip(1, np.minimum(shape, _MOST_PIXELS)).astype(int)
    for axis, (size, count) in enumerate(zip(shape, small, strict=True), 1):
        slices = along(profile_matrix(size, count, "gaussian", _BLUR), slices, axis)
    return slices, pixel * shape / small


def repair(
    data: np.ndarray, axis: int, spacing: np.ndarray, noise: float, usable: np.ndarray | None = None
) -> Repaired:
    """Correct the slices along `axis`, in a volume whose air is near zero.

    Blank slices are looked for unless `usable` is given.
    """
    slices, pixel, scale = (
        np.moveaxis(data, axis, 0),
        np.delete(spacing, axis),
        intensity_scale(data),
    )
    if min(slices.shape[1:]) < _NARROWEST or not scale > 0:
        return Repaired.untouched(data, axis)
    slices = np.ascontiguousarray(slices)
    blurred, blurred_pixel = _blurred(slices, pixel)
    if usable is None:
        usable = ~find_blanks(blurred, np.ptp(slices, axis=(1, 2)) == 0, noise, scale)
    changes = find_changes(blurred / np.float32(scale), blurred_pixel, usable)
    offsets, sentences = np.zeros(len(slices)), []
    findings: dict[str, Any] = {}
    if changes is not None:
        slices = undo(slices, pixel, changes, _SPLINE)
        if data.min() >= 0:  # a magnitude stays one
            slices = slices.clip(0)
        offsets = np.resize(changes[:, ACROSS], len(slices))
        findings["passes"], sentence = passes_account(changes, float(spacing[axis]))
        sentences.append(sentence)
    if not usable.all():
        filled = along(even_spacing(usable, np.zeros(len(slices))), slices, 0)
        slices = np.where(usable[:, None, None], slices, filled)
        findings["blank_slices"] = np.flatnonzero(~usable).tolist()
        sentences.append(blanks_account(findings["blank_slices"]))
    blurred = _blurred(slices, pixel)[0] if findings else blurred
    if found := find_banding(blurred / np.float32(scale), blurred_pixel):
        gains, strength = np.exp(-found[0]), found[1]
        for along_axis in (1, 2):
            sizes = slices.shape[along_axis], gains.shape[along_axis]
            gains = along(spline_matrix(*sizes), gains, along_axis)
        slices = slices * gains.astype(np.float32)
        findings["banding"] = round(2 * strength, 3)
        sentences.append(
            f"its odd and even slices differed in brightness by {2 * strength:.1%}, unevenly "
            "across the head, which was corrected"
        )
    if not findings:
        return Repaired.untouched(data, axis)
    repaired = np.ascontiguousarray(np.moveaxis(slices, 0, axis))
    return Repaired(repaired, usable, offsets, findings, "; ".join(sentences))
