"""Slices that hold no tissue where the head must have been."""

from itertools import groupby

import numpy as np

_AIR = 2.0  # times the noise; a magnitude's air averages 1.25, and blurring leaves it little spread
_FAINT = 0.04  # of bright tissue; ghosts and ringing stay below this
# These three are shares of the tissue in the fullest slice.
_EMPTY = 0.005
_ENCLOSING = 0.02  # a head has no gap between two slices with this much
_EXPECTED = 0.15  # where training heads truly end, less than this is expected in the next slice
_FEWEST = 3  # slices with tissue, to tell where a head would go on


def _cut_off(tissue: np.ndarray, before: np.ndarray, run: np.ndarray) -> np.ndarray:
    """The slices of an empty run that the head would reach, at the rate at which it narrows.

    `before` is the slices with tissue on one side. Both list the nearest to the other first.
    """
    if len(before) < _FEWEST:
        return run[:0]
    last, nearest = before[0], before[:_FEWEST]
    narrowing, earlier = (np.diff(tissue[nearest]) / np.abs(np.diff(nearest))).clip(0)
    # Where the head ends within a slice, it narrows faster and faster.
    if tissue[last] - max(narrowing, 2 * narrowing - earlier) < _EXPECTED * tissue.max():
        return run[:0]
    return run[tissue[last] - narrowing * np.abs(run - last) > _ENCLOSING * tissue.max()]


def find_blanks(
    blurred: np.ndarray, constant: np.ndarray, noise: float, scale: float
) -> np.ndarray:
    """A bool for each of the `blurred` slices. `constant` marks those saved as a single value."""

    def tissue_above(level: float) -> np.ndarray:
        return (np.abs(blurred - level) - (_AIR * noise + _FAINT * scale)).clip(0).mean((1, 2))

    tissue = tissue_above(0)
    empty = constant | (tissue <= _EMPTY * tissue.max())
    blank, held = np.zeros_like(empty), np.flatnonzero(~empty)
    if len(held) < _FEWEST:
        return blank
    for is_empty, members in groupby(range(len(empty)), empty.__getitem__):
        if not is_empty:
            continue
        run = np.array(list(members))
        below, above = held[held < run[0]][::-1], held[held > run[0]]
        # Where an offset was removed, a masked slice is not at zero.
        amounts = tissue_above(float(blurred[run[0]].mean())) if constant[run].all() else tissue
        sides = [amounts[side[0]] if len(side) else 0 for side in (below, above)]
        blank[run] = min(sides) > _ENCLOSING * amounts.max()
        for before, onward in (below, run), (above, run[::-1]):
            # Noise that follows a lost slice was measured, so it is true air.
            alike = np.logical_and.accumulate(constant[onward] == constant[onward[0]])
            blank[_cut_off(amounts, before, onward[alike])] = True
    return blank
