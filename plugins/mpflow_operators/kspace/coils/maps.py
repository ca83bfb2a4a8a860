"""Coil maps and a coarse image, fitted together to the middle of k-space.

This is JSENSE (Ying and Sheng 2007) with smooth maps, as in NLINV (Uecker et al. 2008). It needs
no fully sampled block, and the maps go on smoothly through dark tissue.
"""

import attrs
import torch
from torch import Tensor

from mpflow.toolkit import conjugate_gradients
from mpflow_operators.kspace.coils.smooth_maps import cosines, expand, regress

_KEPT = 40  # samples along each axis; they hold nearly all of the signal
_GRID = 48  # with room for the maps to widen the spectrum
_WIDEST = 10  # samples on each side of the echo that the first guess uses
_FIRST_SLOPE = 5.5
_DAMPING = 3e-3  # of the image, against a unit AᴴA
_ROUNDS, _SLOW_ROUNDS = 5, 30  # with, and without, an ample calibration region
_AMPLE_REACH = 6
_ITERATIONS = 4  # for the image, in each round
_SLACK = 2.5e-3  # of the brightest tissue: the coarse model's own error, where noise is less
_SIGN_REACH, _SIGN_ROUNDS = 4, 16  # coarse pixels, within which coils turn by under a right angle
_NEGATIVE = 0.002  # of the energy; with less of the other sign, a fit from magnitudes finds it
_PLANE = (-2, -1)


def _fft(x: Tensor) -> Tensor:
    return torch.fft.fft2(x, norm="ortho")


def _ifft(k: Tensor) -> Tensor:
    return torch.fft.ifft2(k, norm="ortho")


def central_samples(k: Tensor, echo: tuple[int, int]) -> Tensor:
    """The samples around the echo on the coarse grid, uncentred, over the last two axes."""
    for axis, shift in zip(_PLANE, echo, strict=True):
        size = k.shape[axis]
        offsets = torch.fft.ifftshift(torch.arange(_GRID, device=k.device) - _GRID // 2)
        index = size // 2 + shift + offsets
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
    residual: float


def root_sum_of_squares(coils: Tensor) -> Tensor:
    return (coils * coils.conj()).sum(-3).real.sqrt()


def _asks_for_phase(maps: Tensor, image: Tensor, residual: Tensor, mask: Tensor) -> bool:
    """Whether the misfit's gradient along the imaginary part is more than noise, anywhere."""
    strength = root_sum_of_squares(maps).clamp(min=1e-6)
    pull = (maps.conj() * residual).sum(1).imag / strength
    slack = _SLACK * (strength * image.abs()).amax(_PLANE, keepdim=True)
    scores = pull.square() / (mask.real.mean(_PLANE)[..., None] * (1 + slack**2)).clamp(min=1e-6)
    return bool(scores.mean(_PLANE).max() > 2 or scores.max() > 6.5**2)


def _reach(line: Tensor) -> int:
    """How many samples follow the echo without a gap, on the better side of an uncentred line."""
    return max(int(side.cumprod(0).sum()) for side in (line[1:], line.flip(0)))


def _first_coils(y: Tensor, reaches: list[int]) -> Tensor:
    """Blurred until the gaps in k-space hardly alias."""
    offsets = torch.fft.fftfreq(_GRID, 1 / _GRID, device=y.device)
    rows, cols = (torch.exp(-2 * (offsets / min(reach + 1, _WIDEST)) ** 2) for reach in reaches)
    return _ifft(y * rows[:, None] * cols)


def _signs(coils: Tensor) -> Tensor:
    """±1 at each pixel, such that the coils' images times these change slowly in direction.

    It is the sign of the leading eigenvector of the agreement between nearby pixels.
    """
    cycles = torch.fft.fftfreq(_GRID, device=coils.device)
    blur = torch.exp(-2 * (torch.pi * _SIGN_REACH) ** 2 * (cycles[:, None] ** 2 + cycles**2))
    vector = root_sum_of_squares(coils).clamp(min=1e-6)
    units = coils / vector[:, None].sqrt()
    for _ in range(_SIGN_ROUNDS):
        vector = (units.conj() * _ifft(blur * _fft(units * vector[:, None]))).sum(1).real
        vector = vector / vector.abs().amax(_PLANE, keepdim=True).clamp(min=1e-30)
    return torch.where(vector * vector.sum(_PLANE, keepdim=True) < 0, -1.0, 1.0)


def fit_maps(y: Tensor, mask: Tensor, real: bool) -> Fit:
    """`y` (slices, coils, grid, grid) has unit white noise; it and `mask` are `central_samples`.

    With `real`, the image is held real, so that the maps take on all of its phase.
    """
    everywhere = mask[mask.any(_PLANE)].all(0)
    reaches = [_reach(everywhere[:, 0]), _reach(everywhere[0])]
    rounds = _ROUNDS if min(reaches) >= _AMPLE_REACH else _SLOW_ROUNDS
    coils = _first_coils(y, reaches)
    starts, signs = [root_sum_of_squares(coils)], _signs(coils)
    # Smooth maps cannot take on the sign of inverted tissue, so the image must start with it.
    if (starts[0] ** 2 * (signs < 0)).sum() > _NEGATIVE * (starts[0] ** 2).sum():
        starts.append(starts[0] * signs)
    fits = (_fit_from(image, coils, y, mask[:, None].to(y.dtype), real, rounds) for image in starts)
    return min(fits, key=lambda fit: fit.residual)


def _fit_from(
    image: Tensor, coils: Tensor, y: Tensor, mask: Tensor, real: bool, rounds: int
) -> Fit:
    basis, zero_filled = torch.fft.ifftshift(cosines(_GRID, y.device), 0), _ifft(y)
    terms, slope = regress(coils, image, basis, basis, _FIRST_SLOPE)

    def combined(maps: Tensor, coils: Tensor) -> Tensor:
        total = (maps.conj() * coils).sum(1)
        return total.real if real else total

    def improved(maps: Tensor, image: Tensor) -> Tensor:
        def normal(v: Tensor) -> Tensor:
            return combined(maps, _ifft(mask * _fft(maps * v[:, None]))) + _DAMPING * v

        target = combined(maps, zero_filled) - normal(image)
        return image + conjugate_gradients(normal, target, _ITERATIONS, axes=(1, 2))

    earlier = terms
    for done in range(rounds + 1):
        ahead = terms + max(done - 2, 0) / (done + 1) * (terms - earlier)  # Nesterov's momentum
        maps = expand(ahead, basis, basis)
        image = improved(maps, image)
        coils = maps * image[:, None]
        residual = _ifft(y - mask * _fft(coils))
        if done < rounds:  # unmeasured samples are filled in from the model, as in EM
            chosen = None if done == rounds // 2 else slope
            earlier, (terms, slope) = terms, regress(coils + residual, image, basis, basis, chosen)
    is_real = real and not _asks_for_phase(maps, image, residual, mask)
    return Fit(ahead, coils, is_real, float(residual.norm()))
