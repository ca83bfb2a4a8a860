"""Choosing where the aux lies, and judging whether it is the same head."""

from collections.abc import Callable

import attrs
import numpy as np

from mpflow.registration.metric import Patches, choose_patches, detail
from mpflow.registration.pyramid import PyramidLevel, pyramid_level
from mpflow.registration.refine import clearly_better, refine
from mpflow.registration.search import search
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.noise import image_noise
from mpflow.scans.resample import resample
from mpflow.scans.types import Image

_MATCH = 0.3  # between one head's and two heads'; docs/registration.md has the figures
_DOUBT = 3.3  # standard errors below that, which are still not refused
_DEGRADED_SHARE = 0.75
_HARMLESS_MM = 0.5  # the weights are trained to bear this much
_DEGRADED_MM = 1.5  # blur and aliasing pull the best fit up to this far from the truth

Degrade = Callable[[np.ndarray], np.ndarray]


@attrs.frozen(eq=False)
class Placement:
    motion: np.ndarray = attrs.Factory(lambda: np.eye(4))  # from the scan's mm to the aux's
    match: float | None = None
    least_match: float = 0.0  # below which the aux is refused

    @property
    def confirmed(self) -> bool:
        return self.match is not None and self.match >= _MATCH


def _signal_share(patches: Patches, scan: Image, aux: Image) -> float:
    """How much of a typical patch's detail is not noise. Adding as much noise again shows it."""
    noise = np.random.default_rng(0).standard_normal(scan.data.shape, np.float32)
    noisier = pyramid_level(
        attrs.evolve(scan, data=scan.data + image_noise(scan.data, scan.spacing) * noise), aux
    )
    again = noisier.sample(patches.points()) * (noisier.scale / intensity_scale(scan.data))
    before, after = (detail(values, 3)[1] ** 2 for values in (patches.values, again))
    return float(np.clip(2 - np.median(after / before), 0.1, 1))


def place(
    aux: Image, scan: Image, fixed: PyramidLevel, moving: PyramidLevel, degrade: Degrade | None
) -> Placement:
    """The headers' placement, unless another is clearly better. Searches only if it must."""

    def judged(patches: Patches, motion: np.ndarray) -> Placement:
        match = patches.match(moving, motion)
        evidence = patches.independent * (
            1 if match >= _MATCH else _signal_share(patches, scan, aux)
        )
        least = _MATCH - _DOUBT * (_MATCH * (1 - _MATCH) / evidence) ** 0.5
        if degrade is not None and match < _MATCH:
            moved = resample(aux, motion @ scan.affine, scan.data.shape)
            alike = pyramid_level(
                Image(degrade(moved.clip(None, 2 * moving.scale)), scan.affine), scan
            )
            match = max(match, patches.match(alike, np.eye(4)))
            # Ask for only a share of what the aux itself would score after such treatment.
            own = attrs.evolve(patches, values=alike.sample(patches.points()))
            least *= _DEGRADED_SHARE * own.match(moving, motion)
        return Placement(motion, match, least)

    def improved(best: Placement, start: np.ndarray) -> tuple[Placement, bool]:
        if (patches := choose_patches(fixed, moving, start)) is None:
            return best, False
        motion, settled = refine(patches, moving, start, plane)
        far = patches.distance(motion, best.motion) > (_DEGRADED_MM if degrade else _HARMLESS_MM)
        if far and clearly_better(patches, moving, motion, best.motion):
            best = judged(patches, motion)
            return best, best.confirmed and settled
        if best.match is None and start is best.motion:
            best = judged(patches, start)
        return best, best.confirmed

    # Two thin slabs say nothing of a motion across their slices.
    plane, best = None if fixed.plane is None else moving.plane, Placement()
    best, done = improved(best, best.motion)
    starts = search(fixed, moving, plane)
    while not done and (start := next(starts, None)) is not None:
        best, done = improved(best, start)
    return best
