"""The samples of raw k-space that hold the least signal, and their covariance."""

import torch
from torch import Tensor

from mpflow.toolkit import ifft, k_squared, outermost
from mpflow_operators.kspace.empty_places import Slices, has_whole_readouts

_OUTLIER = 16  # times the median power; noise alone passes it once in 2¹⁶ samples at most
# The rest were chosen by trial.
SAMPLES_PER_COIL = 8  # a noise scan with fewer tells less than the data does
_FEWEST_LINES, _OUTER_LINES = 4, 0.6  # the lines needed, and the share of them that is measured
_DARK, _DARKEST = 1.25, 0.05  # a place is dark up to this many times this quantile of brightness
_OUTER_RING, _BOTH_RINGS, _RIDGE = 0.15, 0.45, 1 / 16  # shares of k-space's rings and axis ridges
_LEAST_FALL, _MOST_SIGNAL = 1.5, 0.85  # the least fall between rings; the largest share removed
_CLEARLY = 1.2  # the edge's estimate is used if it is this many times lower than the other


def _beside_the_head(k: Tensor, mask: Tensor) -> Tensor:
    """The outer lines' samples, at the places along the readout where the inner lines are dark.

    Whole readouts are not aliased, so those places hold noise alone. The inner lines choose the
    places, so that the choice cannot bias the outer lines' level.
    """
    if mask.any(1).sum() < mask.any(0).sum():
        k, mask = k.mT, mask.T
    rows, lines = mask.any(1), mask.any(0)
    if not has_whole_readouts(mask) or lines.sum() < _FEWEST_LINES:
        return k[:, 0, :0]
    outer = outermost(lines[None], _OUTER_LINES)[0][lines]
    readouts = k[:, rows][..., lines]
    # Without a taper, the head would ring into the dark places.
    taper = torch.hamming_window(readouts.shape[1], periodic=False, device=k.device).sqrt()
    hybrid = ifft(readouts * (taper / taper.square().mean().sqrt())[:, None], (1,))
    brightness = hybrid[..., ~outer].abs().sum((0, 2))
    return hybrid[:, brightness <= _DARK * brightness.quantile(_DARKEST)][..., outer].flatten(1)


def sample_covariance(samples: Tensor) -> Tensor:
    """The covariance of (coils, samples), per real or imaginary part. Spikes are left out."""
    samples = samples.to(torch.complex128)
    power = samples.abs().square().sum(0)
    samples = samples[:, power <= _OUTLIER * power.median()]
    covariance = samples @ samples.mH / (2 * samples.shape[1])
    # Shrunk by as much as chance alone would spread it (after Ledoit and Wolf 2004).
    white = covariance.diagonal().mean() * torch.eye(len(samples), device=samples.device)
    chance = white.norm() ** 2 * len(samples) / samples.shape[1]
    share = (chance / (covariance - white).norm() ** 2).nan_to_num(1).clamp(max=1)
    return covariance + share * (white - covariance)


def _off_the_axes(mask: Tensor) -> Tensor:
    """The mask without the axes of k-space, where cut-off tissue puts ridges of signal."""
    rows, cols = (torch.arange(n, device=mask.device) - n // 2 for n in mask.shape)
    rest = mask & (rows.abs() > _RIDGE * len(rows))[:, None] & (cols.abs() > _RIDGE * len(cols))
    return rest if rest.any() else mask


def beyond_the_edge(slices: Slices) -> Tensor:
    """The covariance of the outermost samples, less the signal that is left in them.

    The spectrum of edges falls as r⁻³ (Porod's law). Assuming r⁻⁴ takes off less, which is safer.
    """
    slices = [(k, _off_the_axes(mask)) for k, mask in slices]
    outer = [(k, outermost(mask, _OUTER_RING)) for k, mask in slices]
    inner = [(k, outermost(m, _BOTH_RINGS) & ~outermost(m, _OUTER_RING)) for k, m in slices]
    rings = [torch.cat([k[:, ring] for k, ring in part], 1) for part in (outer, inner)]
    tails = [torch.cat([k_squared(m)[m] ** -2 for _, m in part]).mean() for part in (outer, inner)]
    edge = sample_covariance(rings[0])
    if rings[1].shape[1] < SAMPLES_PER_COIL * len(edge) or not tails[1] > _LEAST_FALL * tails[0]:
        return edge
    signal = (sample_covariance(rings[1]) - edge) * tails[0] / (tails[1] - tails[0])
    variances, axes = torch.linalg.eigh(edge)
    left = (axes.mH @ signal @ axes).diagonal().real.clamp(0 * variances, _MOST_SIGNAL * variances)
    least = variances[0] * (len(edge) > 1)  # the quietest mix of several coils has little signal
    return (axes * (variances - left).clamp(min=least)) @ axes.mH


def quietest_covariance(slices: Slices) -> Tensor:
    """The covariance beside the head or beyond the edge of its spectrum, whichever is lower."""
    beside = torch.cat([_beside_the_head(samples, m) for samples, m in slices], 1)
    estimates = [beyond_the_edge(slices), *([sample_covariance(beside)] if beside.numel() else [])]
    # The first is an extrapolation, so it must win clearly.
    return estimates[0 if _CLEARLY * estimates[0].trace().real < estimates[-1].trace().real else -1]
