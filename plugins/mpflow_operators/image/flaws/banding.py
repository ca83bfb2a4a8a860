"""Odd and even slices whose difference in brightness changes from place to place.

Slices that disturb each other do so unevenly, so no one gain removes the bands that this leaves.
"""

import numpy as np

from mpflow.toolkit import TISSUE

_IN_PLANE_MM, _SLICES = 12, 2.0  # standard deviations, over which the difference holds
_FEWEST = 12  # slices
_FLAT = 0.01  # of bright tissue; places that vary more between slices count for less
_CONTROL = 1 / 3  # cycles a slice; anatomy has this frequency as much as that of the bands
_CLEAR = 1.3  # the bands' strength over the control's; 36 clean simulated scans reached 0.9
_ROUNDS = 3  # smoothing understates the bands, so what is left is measured again
_FADE = 0.02  # of the usual evidence; where there is less, the gain fades to 1
_LEAST = 0.005  # RMS, of the tissue's brightness; weaker bands do not show


def find_banding(blurred: np.ndarray, pixel: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The log gain of each pixel of these slices, and its RMS in tissue. None without bands."""
    from scipy import ndimage

    if len(blurred) < _FEWEST:
        return None
    # A fourth difference passes alternate slices whole, and little of what is smooth.
    change = ndimage.correlate1d(blurred, np.array([1, -4, 6, -4, 1]) / 16, 0, mode="mirror")
    level = blurred - change
    rough = sum(np.square(slope) for slope in np.gradient(level)) + change**2
    weights = (level > TISSUE) / (ndimage.uniform_filter(rough, 3) + _FLAT**2) ** 1.5
    widths = _SLICES, *(_IN_PLANE_MM / pixel)
    total = ndimage.gaussian_filter(weights * level**2, widths, mode="constant")
    if not total.any():
        return None
    total += _FADE * np.average(total, weights=weights)

    def field(cycles: float) -> np.ndarray:
        carrier = np.exp(2j * np.pi * cycles * np.arange(len(blurred)))
        wave = np.real_if_close(carrier, 1e-6)[:, None, None]
        summed = ndimage.gaussian_filter(weights * level * change * wave, widths, mode="constant")
        return summed / total * wave.conj() / np.sin(np.pi * cycles) ** 4

    bands = field(0.5)
    strength, control = (
        np.average(np.abs(f) ** 2, weights=weights) ** 0.5 for f in (bands, field(_CONTROL))
    )
    if strength < max(_LEAST, _CLEAR * control):
        return None
    left = bands
    for _ in range(_ROUNDS):
        change -= left * level
        bands = bands + (left := field(0.5))
    return bands, float(strength)
