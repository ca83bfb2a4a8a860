"""The noise of raw k-space at the head, where no filter has lowered it."""

import math

import numpy as np
import torch
from torch import Tensor

from mpflow.toolkit import fft, ifft, middle
from mpflow_operators.kspace.empty_places import Slices, empty_places
from mpflow_operators.kspace.quiet_samples import (
    SAMPLES_PER_COIL,
    beyond_the_edge,
    quietest_covariance,
    sample_covariance,
)

_MOST_SLICES = 16  # that are looked at; this and the next two were chosen by trial
_OTHER_GAIN = 2  # quiet samples with more than this times a noise scan's power overrule it
_FILTERED = 1.3  # two readings of unfiltered noise differ in power by less, apart from chance
_CHANCE = 6  # over the root of a sample count: about three standard errors, as samples overlap
_PASSBAND = 0.6  # of the readout's field of view; a Siemens receiver's filter is flat this far


def _power_ratio(covariance: Tensor, reference: Tensor) -> float:
    """How many times stronger its noise is. The median skips the few directions with signal."""
    ratios = torch.linalg.eigvals(torch.linalg.pinv(reference, hermitian=True) @ covariance).real
    return float(ratios.median())


def _some_slices(k: Tensor, mask: Tensor) -> Slices:
    filled = [index for index, samples in enumerate(k) if samples[:, mask[index]].any()]
    return [(k[i], mask[i]) for i in filled[:: math.ceil(len(filled) / _MOST_SLICES)]]


def _passband(k: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The k-space of the middle of the field of view along the rows' axis, and its mask."""
    size, kept = len(mask), round(_PASSBAND * len(mask))
    band = fft(ifft(k, (1,))[:, middle(size, kept)], (1,))
    return band, mask[torch.arange(kept, device=mask.device) * size // kept]


def _over_the_head(slices: Slices, power: float) -> Tensor | None:
    """As `_unfiltered`, where the readout runs along the rows' axis."""
    if (empty := empty_places(slices)) is None:
        return None
    near, far = sample_covariance(empty.near), sample_covariance(empty.far)
    least = _FILTERED + _CHANCE / empty.near.numel() ** 0.5
    (inner, outer), fall = empty.distances, float(near.trace().real / far.trace().real)
    if not (_PASSBAND < inner < outer and fall > least):
        return near if near.trace().real > least * power else None
    # All the empty places lie on the filter's slope, so follow it up to the passband. The head's
    # own outermost samples bound the result from above, unless a window has quietened them.
    gain = (1 + (1 - fall**-0.5) * (inner - _PASSBAND) / (outer - inner)) ** 2
    bound = _power_ratio(beyond_the_edge([_passband(*one) for one in slices]), near)
    return near * (gain if bound < 1 / _FILTERED else min(gain, bound))


def _unfiltered(slices: Slices, quietest: Tensor) -> Tensor | None:
    """The noise over the head and in the middle of k-space, or None unless a filter is seen.

    A receiver's filter quietens the ends of the readout's field of view, and a window the edge of
    k-space, which is where the quietest samples lie.
    """
    power = float(quietest.trace().real)
    turned = [(samples.mT, sampled.T) for samples, sampled in slices]
    found = [c for way in (slices, turned) if (c := _over_the_head(way, power)) is not None]
    return max(found, key=lambda covariance: float(covariance.trace().real), default=None)


def level_before_filter(k: Tensor, mask: Tensor) -> float | None:
    """The noise of one coil's (slices, rows, cols), or None unless a filter is seen."""
    slices = _some_slices(k[:, None], mask)
    covariance = _unfiltered(slices, quietest_covariance(slices))
    return None if covariance is None else float(covariance.real.sqrt())


def noise_covariance(k: Tensor, mask: Tensor, noise_scan: np.ndarray | None) -> Tensor:
    """(coils, coils), for k-space (slices, coils, rows, cols) and its mask (slices, rows, cols).

    A noise scan gives the coils' correlation, and the level too unless the data contradicts it.
    """
    chosen = _some_slices(k, mask)
    estimate = quietest_covariance(chosen)
    unfiltered = _unfiltered(chosen, estimate)
    estimate = estimate if unfiltered is None else unfiltered
    if noise_scan is None or noise_scan.shape[1] < SAMPLES_PER_COIL * len(noise_scan):
        return estimate
    scanned = sample_covariance(torch.tensor(noise_scan, device=k.device))
    ratio = _power_ratio(estimate, scanned)
    # The quiet samples bound the noise from above, but a filter quietens the noise scan too.
    if unfiltered is None and 1 <= ratio <= _OTHER_GAIN:
        return scanned
    return scanned * ratio if ratio > 0 else estimate
