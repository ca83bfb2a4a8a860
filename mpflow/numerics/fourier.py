"""The centred, orthonormal FFT: index N // 2 is the origin in both domains."""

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
