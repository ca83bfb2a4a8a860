"""Reading a profile from the scan, and hedging where the scan leaves doubt."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from mpflow.toolkit import SHIPPED, Levels
from mpflow_operators.image.profiles.cues import WINDOW, profile_cues
from mpflow_operators.image.profiles.matrices import PROFILES, Profile
from mpflow_operators.image.profiles.network import WEIGHTS

Blend = dict[Profile, float]  # shares that sum to 1
_NEGLIGIBLE = 0.2  # a smaller share is dropped
_TEMPER = 0.85  # the network is this much too sure of heads that it has not seen
_ALIKE = 2.0  # axes whose voxel sizes are within this ratio were most likely acquired alike
# Slices that lie in pairs overlap as Gaussian ones do. In training heads, the log odds of a
# Gaussian rose by about this much for each slice spacing between the passes.
_PAIRED = 6.0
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
    """A wrong profile costs about its error squared, so the likely ones' mean costs least.

    The odds favour a Gaussian less as voxels shrink: interpolation then leaves little to gain,
    and assuming too much blur loses more than that. On truncated k-space it loses three times
    what it does on a box.
    """
    sharp = np.clip(2.6 / size**2, 0.1, 0.7)
    odds = {"gaussian": 1, "box": sharp, "sinc": 3 * sharp * (width > _GAP)}
    shares = np.exp(evidence - evidence.max()) * [odds[name] for name in PROFILES]
    shares[shares < _NEGLIGIBLE * shares.sum()] = 0
    return {name: float(s / shares.sum()) for name, s in zip(PROFILES, shares, strict=True) if s}


def choose_profiles(
    versions: Sequence[Levels], spacing: np.ndarray, widths: Mapping[int, float], displaced: float
) -> dict[int, Blend]:
    """For each axis in `widths`. It is Gaussian unless the scan shows a sharper profile.

    The evidence is the mean over these versions of one scan, whose passes lie `displaced` slice
    spacings apart.
    """
    evidence = {
        axis: [_evidence(levels, spacing, axis, width) for levels in versions]
        for axis, width in widths.items()
    }
    bias = _PAIRED * displaced * np.equal(PROFILES, "gaussian")
    chosen: dict[int, Blend] = {}
    for axis, width in widths.items():
        alike = [
            logits - bias
            for other, readings in evidence.items()
            for logits in readings
            if logits is not None
            and spacing[[axis, other]].max() < _ALIKE * spacing[[axis, other]].min()
            and np.isclose(widths[other], width, rtol=0.05)
        ]
        # Their mean and not their sum, as the axes of one head err together.
        chosen[axis] = (
            _blend(np.mean(alike, 0, float), spacing[axis], width) if alike else {"gaussian": 1.0}
        )
    return chosen


def describe(blend: Blend) -> str:
    """As in "gaussian", or "40% box + 60% sinc"."""
    return " + ".join(name if s == 1 else f"{s:.0%} {name}" for name, s in blend.items())
