"""The adapters, against deepinv itself and closed forms."""

import json
import warnings

import nibabel as nib
import numpy as np
import pytest
import torch

import mpflow
from mpflow import MpflowError, testing
from mpflow.adapters import DeepinvPhysics, DenoiserPrior
from mpflow.data.phantom import head_phantom
from mpflow.protocols import complete_operator
from mpflow.scans.types import KSpace
from mpflow.testing import toys

with warnings.catch_warnings(action="ignore"):
    deepinv = pytest.importorskip("deepinv")
physics, SHAPE = deepinv.physics, (18, 16, 4)


def random(*shape, dtype=torch.float32):
    return torch.rand(shape, dtype=dtype, generator=torch.Generator().manual_seed(1))


def blur():
    return physics.BlurFFT((1, 18, 16), filter=random(1, 1, 3, 5) / 7)


def inpainting(count=1):
    return physics.Inpainting((1, 18, 16), mask=(random(count, 1, 18, 16) > 0.4).float())


COLUMNS = (random(16) > 0.4).float().expand(18, 16)
ADAPTED = {
    "blur": lambda: DeepinvPhysics(blur(), SHAPE),
    "downsampling": lambda: DeepinvPhysics(
        physics.Downsampling((1, 18, 16), filter="bilinear", factor=2), SHAPE
    ),
    "a mask for each slice": lambda: DeepinvPhysics(inpainting(4), SHAPE, "batch"),
    "compressed sensing": lambda: DeepinvPhysics(
        physics.CompressedSensing(90, (1, 18, 16), rng=torch.Generator().manual_seed(0)), SHAPE
    ),
    "stacked": lambda: DeepinvPhysics(physics.stack(blur(), inpainting()), SHAPE),
    "3-D blur": lambda: DeepinvPhysics(
        physics.Blur(random(1, 1, 3, 3, 3) / 13, padding="circular"), SHAPE, "volume"
    ),
    "MRI": lambda: DeepinvPhysics(physics.MRI(COLUMNS), SHAPE, two_channels=True),
    "multi-coil MRI": lambda: DeepinvPhysics(
        physics.MultiCoilMRI(COLUMNS, random(3, 18, 16, dtype=torch.complex64)),
        SHAPE,
        two_channels=True,
    ),
}


@pytest.mark.parametrize("name", ADAPTED)
def test_a_physics_keeps_the_operator_contract(name):
    testing.check_operator(ADAPTED[name](), [SHAPE])


@pytest.mark.parametrize("name", ["blur", "downsampling", "a mask for each slice"])
def test_forward_and_prox_are_those_of_deepinv(name, generator):
    adapted = ADAPTED[name]()
    operator, images = adapted.build(SHAPE, generator), random(4, 1, 18, 16)
    volume, theirs = images[:, 0].permute(1, 2, 0), adapted.physics.A(images)
    torch.testing.assert_close(operator.forward(volume)[0], theirs[:, 0].permute(1, 2, 0))
    ours = complete_operator(operator).prox(volume**2, operator.forward(volume), 0.25)
    wanted = adapted.physics.prox_l2(images**2, theirs, gamma=4.0)
    torch.testing.assert_close(ours, wanted[:, 0].permute(1, 2, 0), atol=1e-3, rtol=0)


def test_a_physics_that_does_not_fit_is_refused(generator):
    with pytest.raises(MpflowError, match='layout="batch"'):
        DeepinvPhysics(inpainting(4), SHAPE).build(SHAPE, generator)
    with pytest.raises(MpflowError, match="cannot measure"):
        DeepinvPhysics(inpainting(), SHAPE).build((9, 9, 4), generator)
    with pytest.raises(MpflowError, match=r"\(18, 16, 4\), but the physics gives.*\(9, 8, 4\)"):
        mpflow.reconstruct(random(*SHAPE).numpy(), settings={"operator": ADAPTED["downsampling"]()})


def test_a_deepinv_denoiser_is_a_prior_with_the_same_answer():
    denoiser, noisy = deepinv.models.MedianFilter(), random(*toys.context().first.shape)
    testing.check_prior(DenoiserPrior(denoiser))
    estimate = DenoiserPrior(denoiser).bind(toys.context())(noisy, 0.1)
    assert torch.equal(estimate.image, denoiser(noisy[:, None], 0.1)[:, 0])


def test_a_colour_denoiser_is_told_the_level_that_grey_noise_has():
    """For grey images of variance v in independent colour noise, the Wiener filter is known."""

    def wiener(x, sigma):
        return (x.mean(1, keepdim=True) * 0.04 / (0.04 + sigma**2 / 3)).expand_as(x)

    noisy = random(3, 8, 8)
    estimate = DenoiserPrior(wiener, channels=3).bind(toys.context())(noisy, 0.2)
    torch.testing.assert_close(estimate.image, noisy / 2)


def test_reconstruct_takes_both_and_names_them_in_its_sidecar(tmp_path):
    truth = head_phantom((48, 56, 3))["t2"]
    halve = physics.Downsampling((1, 48, 56), filter="bilinear", factor=2)
    coarse = halve.A(torch.from_numpy(truth.data).permute(2, 0, 1)[:, None])[:, 0].permute(1, 2, 0)
    affine = np.diag([2, 2, 1, 1.0])
    settings = {
        "operator": DeepinvPhysics(halve, (48, 56, 3)),
        "prior": DenoiserPrior(deepinv.models.MedianFilter()),
    }
    scan = nib.Nifti1Image(coarse.numpy(), affine)
    result = mpflow.reconstruct(scan, output=tmp_path / "x.nii", settings=settings, seed=3)

    blocks = coarse.numpy().repeat(2, 0).repeat(2, 1)
    assert np.linalg.norm(result.data - truth.data) < 0.7 * np.linalg.norm(blocks - truth.data)
    np.testing.assert_allclose(result.affine[:3], [[1, 0, 0, -0.5], [0, 1, 0, -0.5], [0, 0, 1, 0]])
    stored = json.loads((tmp_path / "x.mpflow.json").read_text())["recipe"]
    assert stored["prior"]["name"].endswith("DenoiserPrior")
    with pytest.raises(MpflowError, match=r"unknown operator '.*DeepinvPhysics'"):
        mpflow.reconstruct(scan, recipe=tmp_path / "x.mpflow.json")


def test_k_space_through_deepinvs_mri_gives_the_image_and_the_noise_back():
    truth = head_phantom((64, 64, 2))["t2"]
    made = mpflow.simulate(
        truth, recipe="kspace4", settings=["operator.acceleration=1"], noise=0.03
    )
    assert isinstance(made.scan, KSpace)
    adapted = DeepinvPhysics(physics.MRI(torch.ones(64, 64)), (64, 64, 2), two_channels=True)
    result = mpflow.reconstruct(made.scan, recipe="interpolate", settings={"operator": adapted})
    assert result.inferred["noise"] == pytest.approx(made.noise, rel=0.15)
    assert (result.data - truth.data).std() < 1.1 * made.noise
