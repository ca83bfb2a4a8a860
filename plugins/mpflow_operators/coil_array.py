"""From the coils of a file to white, compressed coils and their maps."""

import attrs
import torch
from torch import Tensor

from mpflow.numerics.operators import NOISE_FLOOR
from mpflow_operators.coil_maps import Fit, central_samples, fit_maps
from mpflow_operators.smooth_maps import cosines, expand

_BATCH = 32  # coil images fitted at a time
_ROUNDS = 5
_FAINT = 0.5  # a virtual coil with less signal than this, over the noise power, is dropped
_MOST_LOST = 0.01  # of the signal's energy, however noisy the scan


@attrs.frozen(eq=False)
class CoilArray:
    """Arrays are (slices, coils, rows, cols). The image is the root sum of squares of the file's coils."""

    samples: Tensor  # of the virtual coils, whose noise is white
    maps: Tensor  # of the virtual coils
    file_maps: Tensor  # of the file's coils, with a root sum of squares of 1
    noise: float
    real: bool  # whether the maps hold all of the image's phase


def mix(matrix: Tensor, coils: Tensor) -> Tensor:
    return (matrix.to(coils.dtype) @ coils.flatten(-2)).unflatten(-1, coils.shape[-2:])


def _power(coils: Tensor) -> Tensor:
    return (coils * coils.conj()).sum(-3).real


def _fits(y: Tensor, mask: Tensor, rounds: int) -> list[Fit]:
    """With a real image if every slice allows it, which halves the unknowns; else complex."""
    depth = max(_BATCH // y.shape[1], 1)
    batches, fits = list(zip(y.split(depth), mask.split(depth), strict=True)), []
    for batch in batches:
        fits.append(fit_maps(*batch, real=True, rounds=rounds))
        if not fits[-1].is_real:
            return [fit_maps(*batch, real=False, rounds=rounds) for batch in batches]
    return fits


def _compression(coarse: Tensor, pixels: int) -> Tensor:
    """(slices, virtual coils, coils): each slice's principal components, down to the noise."""
    flat, power = coarse.flatten(2), _power(coarse)
    energies, vectors = torch.linalg.eigh(flat @ flat.mH)  # weakest first
    tissue = (power > 0.01 * power.amax((1, 2), keepdim=True)).float().mean((1, 2)) * pixels
    faint = energies <= _FAINT * 2 * tissue[:, None]
    little = energies.cumsum(1) <= _MOST_LOST * energies.sum(1, keepdim=True)
    dropped = min(int((faint & little).sum(1).min()), flat.shape[1] - 1)
    return vectors[..., dropped:].mH


def calibrate(
    k: Tensor, mask: Tensor, covariance: Tensor, echo: tuple[int, int], rounds: int = _ROUNDS
) -> CoilArray:
    """`k` is (slices, coils, rows, cols), and is overwritten; `echo` is where its peak lies."""
    (slices, _, rows, cols), device = k.shape, k.device
    centre = central_samples(k, echo)
    # Noise-free data and dead coils have nothing to whiten by. Tissue is about twice the mean.
    floor = (
        NOISE_FLOOR
        * 2
        * centre.to(covariance.dtype).flatten(1).norm(dim=1).max()
        / (rows * cols) ** 0.5
    )
    variances, axes = torch.linalg.eigh(covariance)
    spread = (variances.clamp(min=0) + floor**2).sqrt()
    whiten, colour = axes.mH / spread[:, None], axes * spread
    fits = _fits(mix(whiten, centre), central_samples(mask, echo), rounds)
    coarse = torch.cat([fit.coils for fit in fits])
    # Whitening is scaled to keep the signal's energy, so that A keeps a gain near 1.
    level = (
        spread.max()
        * (_power(mix(colour / spread.max(), coarse)).sum() / _power(coarse).sum()).sqrt()
    )
    to_virtual = _compression(coarse, rows * cols) @ (level * whiten).to(k.dtype)

    # An echo off the centre is a phase ramp, which the maps take on.
    bases = [
        cosines(n, device)
        * torch.exp(
            2j * torch.pi * (peak - n // 2) * (torch.arange(n, device=device) - n // 2) / n
        )[:, None]
        for n, peak in zip((rows, cols), echo, strict=True)
    ]
    terms = mix(colour / level, torch.cat([fit.terms for fit in fits]))
    terms[:, 0, 0, 0] += 1e-6  # a blank slice still gets maps
    samples, maps = (k.new_empty(slices, to_virtual.shape[1], rows, cols) for _ in range(2))
    for index, matrix in enumerate(to_virtual):
        samples[index] = mix(matrix, k[index])
        k[index] = expand(terms[index], *bases)
        k[index] *= _power(k[index]).clamp(min=1e-20).rsqrt()
        maps[index] = mix(matrix, k[index])
    noise = float(level * variances.max().clamp(min=0).sqrt() / spread.max())
    return CoilArray(samples, maps, k, noise, all(fit.is_real for fit in fits))
