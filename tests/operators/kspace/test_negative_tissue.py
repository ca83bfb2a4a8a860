"""k-space of a real image whose tissue has both signs."""

import numpy as np
import pytest

import mpflow
from mpflow.data.phantom import head_phantom
from mpflow.scans.types import Image, KSpace

HEAD = head_phantom((80, 96, 2), voxel=2.2)["t2"]


@pytest.mark.parametrize("coils", [1, 4])
@pytest.mark.parametrize("null", [250, 700])
def test_the_result_is_the_magnitude_of_both_signs(coils, null):
    signed = (null - HEAD.data) * (HEAD.data > 50)
    settings = {"operator": {"acceleration": 2, "centre": 0.2, "coils": coils}}
    scan = mpflow.simulate(Image(signed, HEAD.affine), recipe="kspace4", settings=settings).scan
    result = mpflow.reconstruct(scan)
    for tissue in (signed > 100, signed < -100):
        assert result.data[tissue].mean() == pytest.approx(np.abs(signed[tissue]).mean(), rel=0.1)
    np.testing.assert_allclose(np.abs(result.complex_image), result.data)


@pytest.mark.parametrize("mask", ["random", "equispaced", "random-2d"])
def test_aliasing_is_not_taken_for_negative_tissue(mask):
    scan = mpflow.simulate(HEAD, recipe="kspace8", settings={"operator": {"mask": mask}}).scan
    assert isinstance(scan, KSpace)
    assert "negative_tissue" not in mpflow.reconstruct(scan, recipe="interpolate").inferred


@pytest.mark.parametrize("coils", [1, 6])
def test_the_noise_and_the_maps_do_not_take_up_the_sign(coils):
    signed = (450 - HEAD.data) * (HEAD.data > 50)
    settings = {"operator": {"acceleration": 1, "centre": 0.2, "coils": coils}}
    made = mpflow.simulate(Image(signed, HEAD.affine), recipe="kspace4", settings=settings)
    result = mpflow.reconstruct(made.scan, recipe="interpolate")
    assert result.inferred["noise"] == pytest.approx(made.noise, rel=0.15)
    assert np.std((result.data - np.abs(signed))[HEAD.data > 50]) < 2 * made.noise
