"""Coil maps and a coarse image, fitted together to the middle of k-space.

This is JSENSE (Ying and Sheng 2007) with smooth maps, as in NLINV (Uecker et al. 2008). It needs
no fully sampled block, and the maps go on smoothly through dark tissue.
"""

import attrs
import torch
from torch import Tensor

from mpflow.numerics.cg import conjugate_gradients
from mpflow_operators.smooth_maps import cosines, expand, regress

_KEPT = 40  # samples along each axis; they hold nearly all of the signal
_GRID = 48  # with room for the maps to widen the spectrum
_WINDOW = 5.0  # samples; the standard deviation of the taper for the first guess
_DAMPING = 3e-3  # of the image, against a unit AᴴA
_ITERATIONS = 4
_PHASE_SLACK = 3e-3  # radians that a real image may be out by, whatever the noise
_PLANE = (-2, -1)


def _fft(x: Tensor) -> Tensor:
    return torch.fft.fft2(x, norm="ortho")


def _ifft(k: Tensor) -> Tensor:
    return torch.fft.ifft2(k, norm="ortho")


def central_samples(k: Tensor, echo: tuple[int, int]) -> Tensor:
    """The samples around the echo on the coarse grid, uncentred, over the last two axes."""
    for axis, peak in zip(_PLANE, echo, strict=True):
        size = k.shape[axis]
        offsets = torch.fft.ifftshift(torch.arange(_GRID, device=k.device) - _GRID // 2)
        index = offsets + peak
        inside = (offsets.abs() <= _KEPT // 2) & (index >= 0) & (index < size)
        k = k.index_select(axis, index.clamp(0, size - 1)) * (
            inside[:, None] if axis == -2 else inside
        )
    return k


@attrs.frozen(eq=False)
class Fit:
    """Of a few slices, in units of the noise."""

    terms: Tensor  # (slices, coils, TERMS, TERMS)
    coils: Tensor  # (slices, coils, grid, grid): each coil's coarse image, free of aliasing
    is_real: bool  # whether the samples ask for no phase beyond that of the maps


def _asks_for_phase(maps: Tensor, image: Tensor, residual: Tensor, mask: Tensor) -> bool:
    """Whether the misfit's gradient along the imaginary part is more than noise, anywhere."""
    strength = torch.view_as_real(maps).square().sum((1, -1)).sqrt().clamp(min=1e-6)
    pull = (maps.conj() * residual).sum(1).imag / strength
    variance = (
        mask.real.mean(_PLANE).clamp(min=1e-6)[..., None]
        + (_PHASE_SLACK * strength * image.abs()) ** 2
    )
    scores = pull.square() / variance
    return bool(scores.mean(_PLANE).max() > 2 or scores.max() > 6.5**2)


def fit_maps(y: Tensor, mask: Tensor, real: bool, rounds: int) -> Fit:
    """`y` (slices, coils, grid, grid) has unit white noise; it and `mask` are `central_samples`.

    With `real`, the image is held real, so that the maps take on all of its phase.
    """
    mask = mask[:, None].to(y.dtype)
    basis = torch.fft.ifftshift(cosines(_GRID, y.device), 0)
    taper = torch.exp(-0.5 * (torch.fft.fftfreq(_GRID, 1 / _GRID, device=y.device) / _WINDOW) ** 2)
    coils = _ifft(y * taper[:, None] * taper)
    image = torch.view_as_real(coils).square().sum((1, -1)).sqrt()
    terms, slope = regress(coils, image, basis, basis, 3.0)

    def combined(maps: Tensor, coils: Tensor) -> Tensor:
        total = (maps.conj() * coils).sum(1)
        return total.real if real else total

    def improved(maps: Tensor, image: Tensor, iterations: int) -> Tensor:
        def normal(v: Tensor) -> Tensor:
            return combined(maps, _ifft(mask * _fft(maps * v[:, None]))) + _DAMPING * v

        target = combined(maps, zero_filled) - normal(image)
        return image + conjugate_gradients(normal, target, iterations, axes=(1, 2))

    zero_filled = _ifft(y)
    for done in range(rounds + 1):
        maps = expand(terms, basis, basis)
        image = improved(maps, image, _ITERATIONS)
        coils = maps * image[:, None]
        residual = _ifft(y - mask * _fft(coils))
        if done < rounds:  # unmeasured samples are filled in from the model, as in EM
            terms, slope = regress(
                coils + residual, image, basis, basis, None if done == 1 else slope
            )
    return Fit(terms, coils, real and not _asks_for_phase(maps, image, residual, mask))
