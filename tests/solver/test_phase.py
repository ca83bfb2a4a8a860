import torch
from torch.testing import assert_close

from mpflow.numerics.random import white_noise
from mpflow.protocols import Estimate
from mpflow.solver.phase import PhasedDenoiser, smooth_phase, without_phase

ROWS, COLS = torch.meshgrid(torch.arange(64.0), torch.arange(60.0), indexing="ij")
RAMP = torch.exp(2j * torch.pi * (2 * ROWS / 64 - 3 * COLS / 60))[None]


def unchanged(noisy, level, previous=None):
    assert not noisy.is_complex()
    return Estimate(noisy)


def test_a_ramp_is_found_whatever_the_brightness():
    for brightness in (0.05, 1, 1e4):
        magnitude, phase = without_phase(brightness * RAMP)
        assert_close(phase, RAMP, atol=1e-4, rtol=0)
        assert_close(magnitude, torch.full(RAMP.shape, float(brightness)))


def test_a_small_patch_of_another_phase_keeps_its_brightness():
    patch = torch.hypot(ROWS - 30, COLS - 30) < 3.5
    slices = RAMP * torch.exp(1.5j * patch)
    assert without_phase(slices)[0][0, 30, 30] > 0.98
    restored = PhasedDenoiser(unchanged, smooth_phase(slices))(slices, 0.05).image
    assert (restored - slices).abs().max() < 0.05


def test_noise_is_not_taken_for_phase(generator):
    for level in (0.02, 0.2):
        noise = level * white_noise(RAMP, generator)
        restored = PhasedDenoiser(unchanged, RAMP)(RAMP + noise, level).image
        assert (restored * RAMP.conj()).imag.std() < level / 3
        # A magnitude's mean is 1.25 times the level; a phase blurred by 4 pixels leaves 0.18.
        assert without_phase(noise)[0].mean() < 0.25 * level
