"""The centred, orthonormal FFT: index N // 2 is the origin in both domains."""

import torch
from torch import Tensor


def fft(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    spectrum = torch.fft.fftn(torch.fft.ifftshift(x, axes), dim=axes, norm="ortho")
    return torch.fft.fftshift(spectrum, axes)


def ifft(k: Tensor, axes: tuple[int, ...]) -> Tensor:
    image = torch.fft.ifftn(torch.fft.ifftshift(k, axes), dim=axes, norm="ortho")
    return torch.fft.fftshift(image, axes)
