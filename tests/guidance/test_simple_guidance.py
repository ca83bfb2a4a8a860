import pytest
import torch
from skimage.feature import canny

from mpflow.errors import MpflowError
from mpflow.protocols import Context
from mpflow.recipe import component
from mpflow_guidance.canny import Canny
from mpflow_guidance.intensity import MutualInformation, PixelMse


def context_for(aux, coverage):
    stack = (aux * coverage)[:, None].expand(-1, 5, -1, -1)
    return Context("t2", "t1", stack, stack, stack, coverage, 0.01, 1.0)


@pytest.fixture
def picture(slab):
    image = torch.from_numpy(slab["t2"].data[None, ..., 3]).float()
    return image / image.max()


@pytest.mark.parametrize("sigma", [1.0, 2.0])
def test_hard_canny_finds_the_edges_that_skimage_does(picture, generator, sigma):
    picture = picture + 0.01 * torch.randn(picture.shape, generator=generator)
    detector = Canny(sigma, low=0.01, high=0.05, softness=1e-7, reach=200)
    ours = detector.edges(picture, torch.ones_like(picture))[0] > 0.5
    sobel_gain = 8
    theirs = canny(picture[0].numpy(), sigma, 0.01 * sobel_gain, 0.05 * sobel_gain, mode="nearest")
    ours, theirs = ours[1:-1, 1:-1], torch.from_numpy(theirs)[1:-1, 1:-1]
    assert theirs.sum() > 500
    assert (ours & theirs).sum() / (ours | theirs).sum() > 0.98


@pytest.mark.parametrize("guidance", [Canny(), MutualInformation()])
def test_inverted_contrast_is_no_disagreement(picture, guidance):
    loss = guidance.bind(context_for(picture, torch.ones_like(picture)))
    assert float(loss(1.25 - picture)) == pytest.approx(float(loss(picture)), abs=1e-4)


def test_mse_is_a_mean_over_the_covered_pixels():
    loss = PixelMse().bind(context_for(torch.ones(1, 1, 3), torch.tensor([[[1.0, 1, 0]]])))
    assert float(loss(torch.tensor([[[2.0, 4, 100]]]))) == (1 + 9) / 2


def test_canny_thresholds_must_be_in_order():
    with pytest.raises(MpflowError, match="at least 'low'"):
        component("guidance", {"name": "canny", "low": 0.1, "high": 0.05})
