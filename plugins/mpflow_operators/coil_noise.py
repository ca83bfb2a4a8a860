"""The noise of raw k-space, from the samples that hold the least signal."""

import math

import torch
from torch import Tensor

from mpflow.numerics.fourier import ifft

_MOST_SLICES = 16
_OUTLIER = 16  # times the median power; noise alone passes it once in 65,000 samples at most
_SAMPLES_PER_COIL = 8  # a noise scan with fewer tells less than the data does


def outermost(mask: Tensor, share: float) -> Tensor:
    """This share of a (rows, cols) mask's samples, the farthest from the centre."""
    rows, cols = ((torch.arange(n, device=mask.device) - n // 2) / n for n in mask.shape)
    radius = rows[:, None] ** 2 + cols**2
    radii = radius[mask]
    return mask & (radius >= radii.kthvalue(max(round(len(radii) * (1 - share)), 1)).values)


def robust_level(samples: Tensor) -> float:
    """The standard deviation of each real component, from the median of a Rayleigh variable."""
    return float(samples.abs().median()) / math.sqrt(2 * math.log(2))


def _beside_the_head(k: Tensor, mask: Tensor) -> Tensor:
    """The outer lines' samples, at the places along the readout where the inner lines are dark.

    Whole readouts are not aliased, so those places hold noise alone. Other lines choose the
    places than are measured there, or the choice would bias the level.
    """
    if mask.any(1).sum() < mask.any(0).sum():
        k, mask = k.mT, mask.T
    rows, lines = mask.any(1), mask.any(0)
    if not mask[rows][:, lines].all() or lines.sum() < 4:
        return k[:, 0, :0]
    outer = outermost(lines[None], 0.6)[0][lines]
    hybrid = ifft(k[:, rows][..., lines], (1,))
    darkest = hybrid[..., ~outer].abs().sum((0, 2)).argsort()[: hybrid.shape[1] // 5]
    return hybrid[:, darkest][..., outer].flatten(1)


def _covariance(samples: Tensor) -> Tensor:
    """Of each real component of (coils, samples), without the spikes."""
    samples = samples.to(torch.complex128)
    power = samples.abs().square().sum(0)
    samples = samples[:, power <= _OUTLIER * power.median()]
    covariance = samples @ samples.mH / (2 * samples.shape[1])
    # Shrunk by as much as chance alone would spread it (after Ledoit and Wolf 2004).
    white = covariance.diagonal().mean() * torch.eye(len(samples), device=samples.device)
    chance = white.norm() ** 2 * len(samples) / samples.shape[1]
    return covariance + (white - covariance) * (
        chance / (covariance - white).norm() ** 2
    ).nan_to_num(1).clamp(max=1)


def noise_covariance(k: Tensor, mask: Tensor, noise_scan: Tensor | None) -> Tensor:
    """(coils, coils), for k-space (slices, coils, rows, cols) and its mask (slices, rows, cols).

    A noise scan gives the coils' correlation. The level always comes from the data, since a noise
    scan often has another bandwidth or gain.
    """
    filled = [index for index, samples in enumerate(k) if samples[:, mask[index]].any()]
    chosen = [(k[i], mask[i]) for i in filled[:: math.ceil(len(filled) / _MOST_SLICES)]]
    corners = torch.cat([samples[:, outermost(m, 0.1)] for samples, m in chosen], 1)
    beside = torch.cat([_beside_the_head(samples, m) for samples, m in chosen], 1)
    estimates = [_covariance(samples) for samples in (beside, corners) if samples.numel()]
    estimate = min(estimates, key=lambda covariance: float(covariance.trace().real))
    if noise_scan is None or noise_scan.shape[1] < _SAMPLES_PER_COIL * len(noise_scan):
        return estimate
    scanned = _covariance(noise_scan)
    ratios = torch.linalg.eigvals(torch.linalg.pinv(scanned, hermitian=True) @ estimate).real
    # What signal is left in the quiet samples lies in a few directions only.
    return scanned * ratios.median() if ratios.median() > 0 else estimate
