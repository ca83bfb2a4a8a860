"""From the coils of a file to fewer, virtual coils with white noise, and their maps."""

from itertools import takewhile

import attrs
import torch
from torch import Tensor

from mpflow.toolkit import NOISE_FLOOR
from mpflow_operators.kspace.coils.maps import Fit, central_samples, fit_maps, root_sum_of_squares
from mpflow_operators.kspace.coils.smooth_maps import cosines, expand
from mpflow_operators.kspace.prepare import Samples

_BATCH = 32  # coil images fitted at a time; this and the rest were chosen by trial
_TISSUE = 0.01  # of a slice's peak power; brighter pixels count as tissue
_FAINT = 0.5  # a virtual coil with less signal than this, over the noise power, is dropped
_MOST_LOST = 0.01  # but never more than this share of the signal's energy


@attrs.frozen(eq=False)
class CoilArray:
    """Arrays are (slices, coils, rows, cols). The maps act on the root-sum-of-squares image."""

    samples: Tensor  # of the virtual coils, whose noise is white
    maps: Tensor  # of the virtual coils
    file_maps: Tensor  # of the file's coils, with a root sum of squares of 1
    noise: float
    real: bool  # whether the maps hold all of the image's phase


def mix(matrix: Tensor, coils: Tensor) -> Tensor:
    return (matrix.to(coils.dtype) @ coils.flatten(-2)).unflatten(-1, coils.shape[-2:])


def _fits(y: Tensor, mask: Tensor, may_be_real: bool) -> list[Fit]:
    """Fits the maps with a real image, which halves the unknowns, if every slice allows it."""
    depth = max(_BATCH // y.shape[1], 1)
    batches = list(zip(y.split(depth), mask.split(depth), strict=True))
    real = (fit_maps(*batch, real=True) for batch in batches if may_be_real)
    fits = list(takewhile(lambda fit: fit.is_real, real))
    return fits if len(fits) == len(batches) else [fit_maps(*b, real=False) for b in batches]


def _compression(coarse: Tensor, pixels: int) -> Tensor:
    """(slices, virtual coils, coils): each slice's principal components, down to the noise."""
    flat, power = coarse.flatten(2), root_sum_of_squares(coarse) ** 2
    energies, vectors = torch.linalg.eigh(flat @ flat.mH)  # weakest first
    tissue = (power > _TISSUE * power.amax((1, 2), keepdim=True)).float().mean((1, 2)) * pixels
    faint = energies <= _FAINT * 2 * tissue[:, None]
    little = energies.cumsum(1) <= _MOST_LOST * energies.sum(1, keepdim=True)
    dropped = min(int((faint & little).sum(1).min()), flat.shape[1] - 1)
    return vectors[..., dropped:].mH


def _basis(size: int, shift: int, device: torch.device) -> Tensor:
    """An echo off the centre is a phase ramp, which the maps take on."""
    turns = shift * (torch.arange(size, device=device) - size // 2) / size
    return cosines(size, device) * torch.exp(2j * torch.pi * turns)[:, None]


def calibrate(scan: Samples, reference: Samples, covariance: Tensor) -> CoilArray:
    """Maps come from `reference`, which is often the scan itself. `scan.k` is overwritten."""
    k, (slices, _, rows, cols) = scan.k, scan.k.shape
    centre, mask = (central_samples(t, reference.echo) for t in (reference.k, reference.masks))
    # Noise-free data and dead coils have nothing to whiten by. Tissue is about twice the RMS.
    tissue = 2 * centre.to(covariance.dtype).flatten(1).norm(dim=1).max() / (rows * cols) ** 0.5
    variances, axes = torch.linalg.eigh(covariance)
    spread = (variances.clamp(min=0) + (NOISE_FLOOR * tissue) ** 2).sqrt()
    # Another scan's phase says nothing of this one's.
    fits = _fits(mix(axes.mH / spread[:, None], centre), mask, may_be_real=reference is scan)
    coarse, relative = torch.cat([fit.coils for fit in fits]), spread / spread.max()
    # Whitening is scaled to keep the signal's energy, so that A keeps a gain near 1.
    level = mix(relative.diag(), coarse).norm() / coarse.norm()
    whiten = (level * axes.mH / relative[:, None]).to(k.dtype)
    to_virtual = _compression(coarse, rows * cols) @ whiten

    bases = [_basis(*axis, k.device) for axis in zip((rows, cols), reference.echo, strict=True)]
    terms = mix(axes * relative, torch.cat([fit.terms for fit in fits]))
    terms[:, 0, 0, 0] += 1e-6  # a blank slice still gets maps
    samples, maps = (k.new_empty(slices, to_virtual.shape[1], rows, cols) for _ in range(2))
    for index, matrix in enumerate(to_virtual):
        samples[index] = mix(matrix, k[index])
        k[index] = expand(terms[index], *bases)
        k[index] *= 1 / root_sum_of_squares(k[index]).clamp(min=1e-10)
        maps[index] = mix(matrix, k[index])
    noise = float(level * variances.max().clamp(min=0).sqrt())
    return CoilArray(samples, maps, k, noise, all(fit.is_real for fit in fits))
