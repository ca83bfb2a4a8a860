"""Pure noise from the middle of k-space, at the places along the readout that hold no tissue.

Whole readouts are not aliased, so such places exist however few lines were sampled. A window on
k-space leaves its middle alone, and a receiver's filter leaves the places near the head alone.
"""

import attrs
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from mpflow.toolkit import ifft

Slices = list[tuple[Tensor, Tensor]]  # each slice's k-space (coils, rows, cols) and its mask

# These were chosen by trial.
_LINES, _READOUT = 0.15, 0.3  # the share used on each side of the echo, across and along readouts
_FEWEST = 6  # the least number of lines, of samples on each side of the echo, and of empty places
_EMPTY = 2  # tissue gives the innermost lines more than this times the power of the next
_STEEPEST = 1.5  # the rise in power over two places; a Siemens filter reaches about 1.15
_SMOOTHING = 9  # places that are judged together


@attrs.frozen(eq=False)
class EmptyPlaces:
    """Noise as (coils, samples), from the third of the places nearest the middle and farthest."""

    near: Tensor
    far: Tensor
    distances: tuple[float, float]  # of each from the middle, where the ends are at 1


def has_whole_readouts(mask: Tensor) -> bool:
    """Whether every sampled column of a (rows, cols) mask holds the same rows."""
    return bool(mask[mask.any(1)][:, mask.any(0)].all())


def _central_lines(k: Tensor, mask: Tensor) -> Tensor | None:
    """(coils, places, lines), with the lines in order of their distance from the echo."""
    rows, lines = (mask.any(other).nonzero()[:, 0] for other in (1, 0))
    row, line = divmod(int((k.abs().sum(0) * mask).argmax()), mask.shape[1])
    reach = min(int(_READOUT * len(rows)), row - int(rows[0]), int(rows[-1]) - row)
    distances, order = (lines - line).abs().sort()
    central = lines[order[distances <= _LINES * (lines[-1] - lines[0])]]
    unbroken = has_whole_readouts(mask) and rows[-1] - rows[0] < len(rows)
    if not unbroken or min(reach, len(central)) < _FEWEST:
        return None
    taper = torch.zeros(len(mask), device=k.device)  # without it, the head would ring
    taper[row - reach : row + reach] = torch.hann_window(2 * reach, device=k.device)
    return ifft(k[..., central] * (taper / taper.square().mean().sqrt())[:, None], (1,))


def empty_places(slices: Slices) -> EmptyPlaces | None:
    """For a readout along the rows' axis. None if it is not whole, or tissue fills it."""
    found = [lines for k, mask in slices if (lines := _central_lines(k, mask)) is not None]
    if not found:
        return None
    inner = [lines[..., : lines.shape[2] // 3] for lines in found]
    outer = [lines[..., lines.shape[2] // 3 :] for lines in found]

    def power(parts: list[Tensor]) -> Tensor:
        profile = torch.cat(parts, 2).abs().double().square().mean((0, 2))
        return avg_pool1d(profile[None], _SMOOTHING, 1, _SMOOTHING // 2, count_include_pad=False)[0]

    # Empty places are told by a flat spectrum. Darkness would not do, as filters darken tissue.
    flat = power(inner) < _EMPTY * power(outer)
    # The edge of a head can have a flat spectrum, but its power rises faster than a filter's does.
    level = power(found)
    flat &= torch.maximum(level.roll(2), level.roll(-2)) < _STEEPEST * level
    # Tissue of both signs can have a flat spectrum too, but air reaches an end of the readout.
    places = (flat.cumprod(0) + flat.flip(0).cumprod(0).flip(0)).nonzero()[:, 0]
    if len(places) < _FEWEST:
        return None
    distances, order = (2 * places / found[0].shape[1] - 1).abs().sort()
    third, samples = len(places) // 3, torch.cat(outer, 2)[:, places[order]]
    near, far = slice(third), slice(-third, None)
    typical = float(distances[near].mean()), float(distances[far].mean())
    return EmptyPlaces(samples[:, near].flatten(1), samples[:, far].flatten(1), typical)
