import attrs
import numpy as np
import pytest
import torch
from skimage.restoration import denoise_tv_chambolle

from mpflow.solver.sampling import sample
from mpflow_samplers import DirectionalTV, TotalVariation, total_variation
from mpflow_samplers.differences import add_divergence, edge_normals, gradient


@pytest.fixture
def denoising(gaussian):
    """A = I, so λ is 0.05 times the sampler's weight."""
    y = np.random.default_rng(0).uniform(0.3, 1, (8, 10, 12))
    return attrs.evolve(gaussian, matrix=np.eye(12), y=y)


@pytest.mark.parametrize("shape", [(3, 7, 8), (1, 6, 5)])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_the_divergence_is_the_adjoint_of_the_gradient(generator, shape, dtype):
    x, *field = torch.randn(4, *shape, dtype=dtype, generator=generator)
    field, axes = torch.stack(field), (0, 1, 2)
    left = (gradient(x, axes).conj() * field).sum()
    torch.testing.assert_close(left, -(x.conj() * add_divergence(0 * x, field, axes)).sum())


@pytest.mark.parametrize("whole", [False, True])
def test_denoising_agrees_with_scikit_image(denoising, generator, whole):
    sampler = TotalVariation(steps=150, weight=1.0, threshold=0.05, whole_volume=whole)
    expected = denoise_tv_chambolle(denoising.y, 0.05, 0, 600, channel_axis=None if whole else 0)
    result = sample(sampler, denoising.posterior(), generator).image
    np.testing.assert_allclose(result, expected, atol=1e-3)


def test_the_halo_removes_the_seam_between_blocks(denoising, generator, monkeypatch):
    sampler, posterior = TotalVariation(weight=0.5, whole_volume=True), denoising.posterior()
    whole = sample(sampler, posterior, generator).image
    monkeypatch.setattr(total_variation, "batch_pixels", lambda device: 120)
    with_halo = sample(sampler, posterior, generator).image
    monkeypatch.setattr(total_variation, "_HALO", 0)
    without = sample(sampler, posterior, generator).image
    assert (with_halo - whole).norm() < 0.05 * (without - whole).norm()


@pytest.mark.parametrize(("aux_step", "price"), [(0.0, 1.0), (0.06, 0.5), (-0.18, 0.1)])
def test_a_step_shrinks_less_where_the_aux_has_one(denoising, generator, aux_step, price):
    """Each side of a step moves by λ·(1 − |ξ|²) over its width, whatever the sign of the aux's."""
    side = np.broadcast_to(np.arange(12) >= 6, (2, 10, 12))
    problem, aux = attrs.evolve(denoising, y=0.3 + 0.5 * side), torch.tensor(aux_step * side)
    sampler = DirectionalTV(steps=200, weight=4.0, threshold=0.2, edge=0.06)
    result = sample(sampler, problem.posterior(aux=aux.float()), generator).image
    shift = 0.2 * price / 6
    np.testing.assert_allclose(result, np.where(side, 0.8 - shift, 0.3 + shift), atol=2e-4)


def test_the_end_of_the_aux_is_no_edge():
    covered = (torch.arange(8) < 4).float().expand(1, 8, 8)
    assert not edge_normals(0.7 * covered, covered, 0.06, (1, 2)).any()


def test_negative_values_are_kept_only_on_request(denoising, generator):
    posterior = attrs.evolve(denoising, y=-denoising.y).posterior()
    assert sample(TotalVariation(steps=150), posterior, generator).image.abs().max() < 1e-3
    assert sample(TotalVariation(nonnegative=False), posterior, generator).image.max() < -0.25
