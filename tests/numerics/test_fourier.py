import numpy as np
import pytest
import torch
from torch.testing import assert_close

from mpflow.numerics.fourier import centring_ramps, fft, ifft


@pytest.mark.parametrize("size", [15, 16])
def test_an_impulse_at_the_centre_has_flat_kspace_of_zero_phase(size):
    impulse = torch.zeros(size, size)
    impulse[size // 2, size // 2] = size
    for transform in (fft, ifft):
        assert_close(transform(impulse, (0, 1)), torch.ones(size, size, dtype=torch.complex64))


@pytest.mark.parametrize("size", [46, 47, 48])
def test_a_shifted_gaussian_has_its_analytic_transform(size):
    place, width, shift = np.arange(size) - size // 2, 2.5, 3
    frequency = place / size
    expected = np.exp(-2 * (np.pi * width * frequency) ** 2 - 2j * np.pi * frequency * shift)
    gaussian = np.exp(-0.5 * ((place - shift) / width) ** 2) / (width * np.sqrt(2 * np.pi))
    assert_close(fft(torch.tensor(gaussian), (0,)) * size**0.5, torch.tensor(expected))


@pytest.mark.parametrize("shape", [(17, 19), (16, 19), (18, 16)])
def test_ramps_centre_the_plain_transform(shape, generator):
    x = torch.randn(shape, dtype=torch.complex64, generator=generator)
    before, after = centring_ramps(shape, x.device)
    assert_close(after * torch.fft.fft2(before * x, norm="ortho"), fft(x, (0, 1)))
