import numpy as np
import pytest
import torch
from scipy.stats import entropy

from mpflow.numerics.nmi import TOP, hard_bins, nmi, pairwise_nmi, soft_bins


def histogram_nmi(first, second, bins):
    counts = np.histogram2d(first.clamp(0, TOP), second.clamp(0, TOP), bins, [(0, TOP)] * 2)[0]
    marginals = entropy(counts.sum(0)) + entropy(counts.sum(1))
    return 2 * (marginals - entropy(counts.ravel())) / marginals


@pytest.fixture
def images(generator):
    """Related to the first by less and less, with values beyond both ends of the bins."""
    base, noise = torch.rand(500, generator=generator), torch.randn(4, 500, generator=generator)
    return (
        torch.stack([base, 1 - base, base**2, base]) + noise * torch.tensor([[0, 0.02, 0.1, 1]]).T
    )


@pytest.mark.parametrize("bins", [2, 8, 13])
def test_every_pair_matches_a_histogram(images, bins):
    expected = torch.tensor([[histogram_nmi(a, b, bins) for b in images] for a in images]).float()
    members = hard_bins(images, bins)
    torch.testing.assert_close(pairwise_nmi(members), expected)
    torch.testing.assert_close(nmi(members[:, None], members), expected)


def test_narrow_soft_bins_give_the_histogram_too(images):
    members = soft_bins(images, 8, 0.02)
    expected = [histogram_nmi(images[0], other, 8) for other in images]
    assert nmi(members[0], members).tolist() == pytest.approx(expected, abs=5e-3)


def test_a_flat_image_shares_nothing_even_with_itself(images):
    images[0] = 0.4
    members = hard_bins(images, 8)
    assert pairwise_nmi(members)[0].abs().max() < 1e-6
    assert nmi(members[0], members).abs().max() < 1e-6
