"""The centred, orthonormal FFT and its k-space: index N // 2 is the origin in both domains."""

import math

import torch
from torch import Tensor


def fft(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    spectrum = torch.fft.fftn(torch.fft.ifftshift(x, axes), dim=axes, norm="ortho")
    return torch.fft.fftshift(spectrum, axes)


def ifft(k: Tensor, axes: tuple[int, ...]) -> Tensor:
    image = torch.fft.ifftn(torch.fft.ifftshift(k, axes), dim=axes, norm="ortho")
    return torch.fft.fftshift(image, axes)


def centring_ramps(shape: tuple[int, ...], device: torch.device) -> tuple[Tensor, Tensor]:
    """`before` and `after`, such that fft(x) = after · torch.fft.fftn(before · x, norm="ortho").

    Folded into masks and coil maps, they centre a transform without moving any memory.
    """
    before = after = torch.ones((), dtype=torch.complex64, device=device)
    for size in shape:
        index, centre = torch.arange(size, device=device), size // 2
        turns = torch.stack([centre * index, centre * (index - centre)]) % size / size
        ramps = torch.exp(2j * torch.pi * turns)
        before, after = before[..., None] * ramps[0], after[..., None] * ramps[1]
    return before, after


def k_squared(k: Tensor) -> Tensor:
    """|k|² at each place along the last two axes, with k in cycles per pixel."""
    rows, cols = ((torch.arange(n, device=k.device) - n // 2) / n for n in k.shape[-2:])
    return rows[:, None] ** 2 + cols**2


def outermost(mask: Tensor, share: float) -> Tensor:
    """This share of a (..., rows, cols) mask's samples, the farthest from the centre."""
    radius = k_squared(mask)
    radii = radius.masked_select(mask)
    return mask & (radius >= radii.kthvalue(max(round(len(radii) * (1 - share)), 1)).values)


def rayleigh_noise(samples: Tensor) -> float:
    """The standard deviation of each real component of complex noise, from its median size."""
    return float(samples.abs().median()) / math.sqrt(2 * math.log(2))
