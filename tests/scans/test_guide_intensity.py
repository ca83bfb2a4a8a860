import numpy as np
import pytest
from scipy import ndimage

from mpflow.data.phantom import head_phantom
from mpflow.scans.guide_intensity import as_guide
from mpflow.scans.types import Image

SHAPE = (88, 104, 40)  # at 2 mm


@pytest.fixture(scope="module")
def head():
    return head_phantom(SHAPE, 2.0)


def noise(level, seed=0):
    return np.random.default_rng(seed).normal(0, level, SHAPE)


def rician(data, level):
    return np.hypot(data + noise(level), noise(level, 1))


def guide(data):
    return as_guide(Image(data.astype(np.float32), np.eye(4))).data


def normalised(data):
    return data / np.quantile(data, 0.99)


def z_scored(data, region):
    return (data - data[region].mean()) / data[region].std()


def test_magnitudes_are_untouched_even_with_ringing_or_noise_below_zero(head, block):
    t1 = head["t1"].data
    ringing = ndimage.shift(t1 * head.brain, 0.5)
    assert ringing.min() < -40
    for data in t1, rician(t1, 200), block["t1"].data, block["t2"].data, ringing, t1 + noise(50):
        image = Image(data.astype(np.float32), np.eye(4))
        assert as_guide(image) is image


@pytest.mark.parametrize("background", ["stripped", "noisy", "scarce"])
@pytest.mark.parametrize("region", ["brain", "volume"])
def test_z_scoring_is_undone(head, background, region):
    t1, box = head["t1"].data, np.s_[20:68, 20:84] if background == "scarce" else np.s_[:]
    plain = (rician(t1, 20) if background == "noisy" else t1 * head.brain)[box]
    scored = z_scored(plain, head.brain[box] if region == "brain" else ...)
    np.testing.assert_allclose(normalised(guide(scored)), normalised(plain), atol=2e-3)


@pytest.mark.parametrize("offset", [-1024, -60, 1000])
def test_an_offset_is_undone(head, offset):
    plain = rician(head["t1"].data, 10)
    np.testing.assert_allclose(guide(plain + offset), plain, atol=1)


def test_without_a_background_the_darkest_tissue_stays_above_zero(block):
    plain = block["t1"].data
    found = guide(z_scored(plain, ...))
    assert found.min() > 0
    np.testing.assert_allclose(normalised(found), normalised(plain), atol=0.11)


@pytest.mark.parametrize("kind", ["z-scored in a mask", "integers", "psir", "mp2rage"])
def test_air_that_lies_between_dark_and_bright_tissue_goes_to_zero(head, kind):
    t1, brain = head["t1"].data, head.brain
    inside = t1 > 20
    ratios = np.random.default_rng(0).uniform(-0.5, 0.5, SHAPE)
    found = guide(
        {
            "z-scored in a mask": z_scored(t1, brain) * brain,
            "integers": np.round((t1 - 500) / 8) * brain,
            "psir": (t1 - 500) * inside + noise(5),
            "mp2rage": np.where(inside, t1 / 1000 - 0.5, ratios),
        }[kind]
    )
    assert (found[~inside] == 0).mean() > 0.98
    deep = ndimage.binary_erosion(brain, iterations=2)
    assert np.abs(normalised(found) - normalised(t1))[deep].max() < 0.15
