"""Choosing where the guide lies, and measuring how well it matches there."""

from collections.abc import Callable

import attrs
import numpy as np

from mpflow.registration.match import TREND_DEGREE, match
from mpflow.registration.metric import Motion, Patches, choose_patches, detail
from mpflow.registration.pair import Pair
from mpflow.registration.pyramid import pyramid_level
from mpflow.registration.refine import clearly_better, refine
from mpflow.registration.search import search
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.noise import image_noise
from mpflow.scans.resample import resample
from mpflow.scans.types import Image

_MATCH = 0.3  # one head scored 0.29 or more, and two heads 0.22 at most; see docs/registration.md
_HARMLESS_MM = 0.5  # the networks are trained to bear this much misalignment
# The rest were chosen by trial.
_DOUBT = 3.3  # a guide is refused once its match is this many standard errors below _MATCH
_DEGRADED_SHARE = 0.75  # of the match that the guide has with its own degraded copy
_DEGRADED_MM = 1.5  # blur and aliasing pull the best fit up to this far from the truth
_LEAST_SIGNAL = 0.1  # at least this share of a patch's detail is counted as signal
_HOT = 2  # times bright tissue; the guide is clipped to this before it is degraded

Degrade = Callable[[np.ndarray], np.ndarray]


@attrs.frozen(eq=False)
class Placement:
    motion: Motion = attrs.Factory(lambda: np.eye(4))  # from the scan's mm to the guide's
    match: float | None = None
    least_match: float = 0.0  # below which the guide is refused

    @property
    def moved(self) -> bool:
        """False where the positions in the headers were kept."""
        return not np.array_equal(self.motion, np.eye(4))

    @property
    def confirmed(self) -> bool:
        return self.match is not None and self.match >= _MATCH


def _signal_share(patches: Patches, scan: Image, aux: Image) -> float:
    """How much of a typical patch's detail is not noise. Adding as much noise again shows it."""
    noise = np.random.default_rng(0).standard_normal(scan.data.shape, np.float32)
    noise *= image_noise(scan.data, scan.spacing)
    noisier = pyramid_level(attrs.evolve(scan, data=scan.data + noise), aux)
    again = noisier.sample(patches.points()) * (noisier.scale / intensity_scale(scan.data))
    before, after = (detail(values, TREND_DEGREE)[1] ** 2 for values in (patches.values, again))
    return float(np.clip(2 - np.median(after / before), _LEAST_SIGNAL, 1))


def with_match(pair: Pair, patches: Patches, motion: Motion, degrade: Degrade | None) -> Placement:
    """A motion with its match, and the match needed, which falls with less tissue or more noise."""
    aux, scan, moving = pair.moving, pair.fixed, pair.moving_level
    score = match(patches, moving, motion)
    evidence = patches.independent * (1 if score >= _MATCH else _signal_share(patches, scan, aux))
    least = _MATCH - _DOUBT * (_MATCH * (1 - _MATCH) / evidence) ** 0.5
    if degrade is not None and score < _MATCH:
        moved = resample(aux, motion @ scan.affine, scan.data.shape)
        degraded = degrade(moved.clip(None, _HOT * moving.scale))
        alike = pyramid_level(Image(degraded, scan.affine), scan)
        score = max(score, match(patches, alike, np.eye(4)))
        # Even the guide matches its own degraded copy imperfectly, so less is asked of the scan.
        own = attrs.evolve(patches, values=alike.sample(patches.points()))
        least *= _DEGRADED_SHARE * match(own, moving, motion)
    return Placement(motion, score, least)


def place(pair: Pair, degrade: Degrade | None) -> Placement:
    """The headers' placement, unless another is clearly better. Searches only if it must."""
    fixed, moving = pair.fixed_level, pair.moving_level

    def improved(best: Placement, start: Motion) -> tuple[Placement, bool]:
        if (patches := choose_patches(fixed, moving, start)) is None:
            return best, False
        motion, settled = refine(patches, moving, start, pair.plane)
        far = patches.distance(motion, best.motion) > (_DEGRADED_MM if degrade else _HARMLESS_MM)
        if far and clearly_better(patches, moving, motion, best.motion):
            best = with_match(pair, patches, motion, degrade)
            return best, best.confirmed and settled
        if best.match is None and start is best.motion:
            best = with_match(pair, patches, start, degrade)
        return best, best.confirmed

    best = Placement()
    best, done = improved(best, best.motion)
    starts = search(fixed, moving, pair.plane)
    while not done and (start := next(starts, None)) is not None:
        best, done = improved(best, start)
    return best
