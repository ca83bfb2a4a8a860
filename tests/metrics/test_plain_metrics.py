"""PSNR, SSIM, the measurement loss and Dice, against closed forms and scikit-image."""

import attrs
import numpy as np
import pytest
import torch
from skimage.metrics import structural_similarity

from mpflow import MpflowError
from mpflow.protocols import Comparison
from mpflow_metrics.dice import Dice
from mpflow_metrics.fidelity import MeasurementLoss, Psnr, Ssim
from mpflow_operators.kspace.single_coil import SingleCoil


def compare(result, truth, peak=1.0, **more):
    return Comparison(result, truth, torch.ones(truth.shape, dtype=torch.bool), peak, **more)


@pytest.fixture
def truth(generator):
    return torch.rand(17, 19, 3, generator=generator)


def test_psnr_of_an_error_of_one_hundredth_is_40_db(truth):
    assert Psnr().score(compare(50 * truth + 0.5, 50 * truth, 50)) == pytest.approx(40, abs=1e-3)


def test_psnr_counts_only_the_region(truth):
    result, region = truth + 0.1, torch.zeros(truth.shape, dtype=torch.bool)
    result[8:], region[:8] = 9, True
    assert Psnr().score(Comparison(result, truth, region, 1)) == pytest.approx(20, abs=1e-3)


def test_ssim_of_flat_images_is_the_luminance_term():
    dark, bright = torch.full((9, 9, 1), 0.2), torch.full((9, 9, 1), 0.4)
    wanted = (2 * 0.2 * 0.4 + 1e-4) / (0.2**2 + 0.4**2 + 1e-4)
    assert Ssim().score(compare(dark, bright)) == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("units", [1e-12, 1, 1e12])
def test_ssim_is_the_mean_over_slices_in_any_units(truth, generator, units):
    result = truth + 0.2 * torch.randn(truth.shape, generator=generator)
    pairs = zip(result.unbind(2), truth.unbind(2), strict=True)
    wanted = np.mean([structural_similarity(a.numpy(), b.numpy(), data_range=1) for a, b in pairs])
    found = Ssim().score(compare(result * units, truth * units, units))
    assert found == pytest.approx(wanted, abs=1e-5)


def test_ssim_refuses_slices_smaller_than_its_window(truth):
    with pytest.raises(MpflowError, match="7×7"):
        Ssim().score(compare(truth[:6], truth[:6]))


def test_measurement_loss_sees_what_is_measured_and_nothing_else():
    truth, mask = torch.zeros(8, 16, 1), torch.zeros(8, 16, 1, dtype=torch.bool)
    mask[:, 6:11] = True  # up to 2 cycles along a row

    def loss(cycles):
        wave = 10 * torch.cos(2 * torch.pi * cycles * torch.arange(16) / 16)[:, None]
        return MeasurementLoss().score(compare(truth + wave, truth, 5, operator=SingleCoil(mask)))

    assert loss(2) == pytest.approx(8 * 16 * (10 / 5) ** 2 / 2, rel=1e-5)  # Parseval
    assert loss(3) == pytest.approx(0, abs=1e-6)


def test_dice_of_chosen_labels(truth):
    true, found = torch.tensor([0, 1, 1, 2, 2, 0]), torch.tensor([0, 0, 2, 2, 2, 3])
    comparison = compare(truth, truth, result_labels=found, truth_labels=true)
    assert Dice().score(comparison) == 2 * 3 / (4 + 4)
    assert Dice((2,)).score(comparison) == 2 * 2 / (3 + 2)
    assert Dice((7,)).score(comparison) == 1
    assert Dice().score(attrs.evolve(comparison, result_labels=0 * found)) == 0
