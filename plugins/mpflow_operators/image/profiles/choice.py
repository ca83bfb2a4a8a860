"""Reading the slice profile from a scan, and blending profiles where it leaves doubt."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from mpflow.toolkit import SHIPPED, Levels
from mpflow_operators.image.profiles.cues import WINDOW, profile_cues
from mpflow_operators.image.profiles.matrices import PROFILES, Profile
from mpflow_operators.image.profiles.network import WEIGHTS

Blend = dict[Profile, float]  # shares that sum to 1
# Slices that lie in pairs overlap as Gaussian ones do. In training heads, the log odds of a
# Gaussian rose by about this much for each slice spacing between the passes.
_PAIRED = 6.0
# The rest were chosen by trial.
_NEGLIGIBLE = 0.2  # a profile with a smaller share is dropped
_TEMPER = 0.85  # scales the network's logits, as it is too sure of heads that it has not seen
_ALIKE, _SAME_WIDTH = 2.0, 0.05  # axes share a profile within this spacing ratio and width error
_BOX_ODDS_MM2, _BOX_ODDS_RANGE = 2.6, (0.1, 0.7)  # a box's prior odds are this over spacing²
_SINC_ODDS = 3  # a Gaussian does this many times the harm on truncated k-space as on a box
# Thickness over spacing. Slices with a gap were excited one by one, so are not truncated k-space.
_WIDE_GAP, _GAP, _ZERO_FILLED = 0.7, 0.95, 1.7


@torch.no_grad()
def _evidence(levels: Levels, spacing: np.ndarray, axis: int, width: float) -> np.ndarray | None:
    """The log likelihood of each profile, up to a constant, where the scan can tell."""
    step = np.ones(3, int)
    if width > _ZERO_FILLED:  # read slices that do not overlap
        step[axis] = round(width)
    volume = levels.data[:: step[0], :: step[1], :: step[2]] / np.float32(levels.scale)
    # With a wide gap, every profile leaves the spectrum nearly whole.
    if volume.shape[axis] < WINDOW or width < _WIDE_GAP:
        return None
    cues = profile_cues(volume, spacing * step, axis, levels.noise / levels.scale)
    network = WEIGHTS.frozen(SHIPPED, torch.device("cpu"))
    return _TEMPER * network(*(torch.from_numpy(cue)[None] for cue in cues))[0].numpy()


def _blend(evidence: np.ndarray, size: float, width: float) -> Blend:
    """The mean of the likely profiles, which has the least expected squared error.

    Small voxels favour the sharp profiles: there is little blur to undo, and undoing too much
    does harm, above all on truncated k-space.
    """
    sharp = np.clip(_BOX_ODDS_MM2 / size**2, *_BOX_ODDS_RANGE)
    odds = {"gaussian": 1, "box": sharp, "sinc": _SINC_ODDS * sharp * (width > _GAP)}
    shares = np.exp(evidence - evidence.max()) * [odds[name] for name in PROFILES]
    shares[shares < _NEGLIGIBLE * shares.sum()] = 0
    return {name: float(s / shares.sum()) for name, s in zip(PROFILES, shares, strict=True) if s}


def choose_profiles(
    versions: Sequence[Levels], spacing: np.ndarray, widths: Mapping[int, float], displaced: float
) -> dict[int, Blend]:
    """The profile of each axis in `widths`. It is Gaussian unless the scan shows a sharper profile.

    The evidence is the mean over these versions of one scan, whose passes lie `displaced` slice
    spacings apart.
    """
    evidence = {
        axis: [_evidence(levels, spacing, axis, width) for levels in versions]
        for axis, width in widths.items()
    }
    bias = _PAIRED * displaced * np.equal(PROFILES, "gaussian")
    chosen: dict[int, Blend] = {axis: {"gaussian": 1.0} for axis in widths}
    for axis, width in widths.items():
        alike = [
            logits - bias
            for other, readings in evidence.items()
            for logits in readings
            if logits is not None
            and spacing[[axis, other]].max() < _ALIKE * spacing[[axis, other]].min()
            and np.isclose(widths[other], width, rtol=_SAME_WIDTH)
        ]
        # Their mean and not their sum, as the axes of one head make the same mistakes.
        if alike:
            chosen[axis] = _blend(np.mean(alike, 0, float), spacing[axis], width)
    return chosen


def describe(blend: Blend) -> str:
    """As in "gaussian", or "40% box + 60% sinc"."""
    return " + ".join(name if s == 1 else f"{s:.0%} {name}" for name, s in blend.items())
