"""Each sampler's step, against the same step worked out by hand for a Gaussian prior."""

import attrs
import numpy as np
import pytest
import torch

from mpflow.numerics.random import white_noise
from mpflow.solver.sampling import advance, sample
from mpflow_samplers import DPS, DiffPIR, Draw, DynamicDPS, Guided, Proximal
from mpflow_samplers.dynamic_dps import wolfe_step
from mpflow_samplers.likeness import edge_mismatch, patch_dissimilarity
from mpflow_samplers.steering import squared_operator_norm


def norms(x):
    return np.linalg.norm(x, axis=(1, 2), keepdims=True)


def towards(target, scale=1.0):
    return lambda x: scale * (x - target).square().mean((1, 2))


def normalised(gradient):
    return gradient * np.abs(gradient).sum((1, 2), keepdims=True) / norms(gradient) ** 2


def data_step(problem, d, weight):
    a = problem.matrix
    return (problem.y @ a + weight * d) @ np.linalg.inv(a.T @ a + weight * np.eye(12))


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("weight", [0.0, 0.7])
def test_a_guided_step_is_equation_8(gaussian, generator, squared, weight):
    posterior, a = gaussian.posterior(towards(0.9)), gaussian.matrix
    sampler = Guided(steps=4, level=1.0, strength=1.5, squared=squared, guidance_weight=weight)
    start = sampler.start(posterior, white_noise(posterior.first, generator))
    before = advance(sampler, posterior, start, generator, 1)
    after = sampler.step(posterior, before, generator)

    # The exact field of Eq. 5 is E[x₁ − z | x_t], which is linear for a Gaussian x₁.
    x, t, dt, mean, variance = before.x.numpy(), 0.625, 0.125, 0.4, 0.09
    slope = (t * variance - (1 - t)) / (t**2 * variance + (1 - t) ** 2)
    velocity = mean + slope * (x - t * mean)
    clean, jacobian = x + (1 - t) * velocity, 1 + (1 - t) * slope
    residual, norm = clean @ a.T - gaussian.y, np.linalg.norm(a, 2)
    if squared:
        data = 1.5 / (2 * norm**2) * 2 * residual @ a
    else:
        data = 1.5 * 0.003 * 120**0.5 / norm * residual @ a / norms(residual)
    guidance = weight * (0.6 - 1 / 3) * normalised(clean - 0.9)
    expected = x + dt * velocity - t**2 * jacobian * (data + guidance)
    np.testing.assert_allclose(after.x, expected, atol=2e-6)


def test_the_unguided_flow_carries_noise_to_the_prior(gaussian, generator):
    posterior = gaussian.posterior()
    seed, sampler = white_noise(posterior.first, generator), Guided(300, 1000.0, strength=0.0)
    end = advance(sampler, posterior, sampler.start(posterior, seed), generator, 300)
    np.testing.assert_allclose(end.image, 0.4 + 0.3 * seed, atol=0.012)
    np.testing.assert_allclose(end.image, end.x, atol=1e-5)


def test_a_dps_step_is_the_published_one_in_ddpm_terms(gaussian, generator):
    posterior, a = gaussian.posterior(), gaussian.matrix
    sampler = DPS(steps=3, level=2.0, last_level=0.5, strength=4.0)
    before = sampler.start(posterior, white_noise(posterior.first, generator))
    noise = white_noise(before.x, generator.clone_state()).numpy()
    after = sampler.step(posterior, before, generator)

    bar, next_bar = 1 / 5, 1 / 2  # ᾱ = 1 / (1 + s²) at levels 2 and 1
    alpha, x = bar / next_bar, bar**0.5 * before.x.numpy()
    jacobian = bar**0.5 * 0.09 / (bar * 0.09 + 1 - bar)
    clean = 0.4 + jacobian * (x - bar**0.5 * 0.4)
    mean = (alpha**0.5 * (1 - next_bar) * x + next_bar**0.5 * (1 - alpha) * clean) / (1 - bar)
    residual, zeta = clean @ a.T - gaussian.y, 4 * 0.003 * 120**0.5 / np.linalg.norm(a, 2)
    expected = mean + ((1 - alpha) * (1 - next_bar) / (1 - bar)) ** 0.5 * noise
    expected -= zeta * jacobian * residual @ a / norms(residual)
    np.testing.assert_allclose(next_bar**0.5 * after.x, expected, atol=1e-5)


def test_a_diffpir_step_is_the_published_one(gaussian, generator):
    posterior = gaussian.posterior()
    sampler = DiffPIR(steps=3, level=0.4, last_level=0.1, stiffness=2.0, fresh=0.36)
    before = sampler.start(posterior, white_noise(posterior.first, generator))
    x, noise = before.x.numpy(), white_noise(before.x, generator.clone_state()).numpy()
    fitted = data_step(gaussian, 0.4 + 0.36 * (x - 0.4), 2 * (0.05 / 0.4) ** 2)
    expected = fitted + 0.2 * (0.8 * (x - fitted) / 0.4 + 0.6 * noise)
    np.testing.assert_allclose(sampler.step(posterior, before, generator).x, expected, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_the_proximal_guidance_step_ignores_the_scale_of_the_loss(gaussian, generator, scale):
    posterior = gaussian.posterior(towards(0.9, scale))
    sampler = Proximal(steps=1, level=0.4, guidance_weight=0.5)
    clean = 0.4 + 0.36 * (posterior.first.numpy() - 0.4)
    pull = normalised(data_step(gaussian, clean, 1 / 64) - 0.9)
    expected = data_step(gaussian, clean - 0.2 * np.sign(pull) * np.abs(pull) ** 0.5, 1 / 64)
    np.testing.assert_allclose(sample(sampler, posterior, generator).image, expected, atol=1e-5)


@pytest.mark.parametrize("fresh", [0.0, 0.3, 1.0])
def test_draws_have_the_mean_and_covariance_of_the_posterior(gaussian, generator, fresh):
    copies = attrs.evolve(gaussian, y=np.broadcast_to(gaussian.y[1, 0], (40, 500, 4)).copy())
    sampler = Draw(steps=6, level=20.0, last_level=0.05, spread=0.3, fresh=fresh)
    draws = sample(sampler, copies.posterior(), generator).image.reshape(-1, 12).numpy()
    mean, covariance = copies.moments()
    # Four standard errors of 20,000 draws whose spread is at most 0.3.
    np.testing.assert_allclose(draws.mean(0), mean[0, 0], atol=0.0085)
    np.testing.assert_allclose(np.cov(draws.T), covariance, atol=0.0036)
    measured = gaussian.matrix @ covariance @ gaussian.matrix.T
    np.testing.assert_allclose((draws @ gaussian.matrix.T).var(0), np.diag(measured), rtol=0.04)


def test_the_operator_norm_is_the_largest_singular_value(gaussian):
    matrix = np.random.default_rng(1).uniform(0, 3, (4, 12))
    norm = squared_operator_norm(attrs.evolve(gaussian, matrix=matrix).posterior())
    np.testing.assert_allclose(norm, np.linalg.norm(matrix, 2) ** 2, rtol=1e-4)


def test_the_line_search_shrinks_only_the_steps_that_overshoot():
    """On ½·c·x², a step is good up to 1.8 / c."""
    curvature, x = torch.tensor([1.0, 1.9, 5.0])[:, None, None], torch.ones(3, 1, 1)

    def loss(v):
        return curvature * v**2 / 2

    size = wolfe_step(loss, x, loss(x), curvature * x, torch.ones(3, 1, 1))
    assert size.flatten().tolist() == pytest.approx([1, 0.75, 0.75**4])


def test_dynamic_dps_starts_earlier_with_more_tolerance_and_keeps_its_best(gaussian, generator):
    posterior = gaussian.posterior()
    seed = white_noise(posterior.first, generator)
    tight, loose = (DynamicDPS(steps=20, tolerance=t, strength=5.0) for t in (1.0, 30.0))
    state = loose.start(posterior, seed)
    assert (state.carry.begins < tight.start(posterior, seed).carry.begins).all()
    state, misfits = advance(loose, posterior, state, generator, int(state.carry.begins.max())), []
    while state.step < 20:
        state = loose.step(posterior, state, generator)
        misfits.append(posterior.misfit(state.image))
    assert (torch.stack(misfits).diff(dim=0) <= 0).all()
    assert (misfits[-1] < misfits[0]).all()


def test_the_edge_and_ssim_terms_agree_with_scikit_image():
    from skimage.filters import sobel_h, sobel_v
    from skimage.metrics import structural_similarity

    a, b = np.random.default_rng(0).random((2, 31, 31))
    pair = torch.tensor(a)[None], torch.tensor(b)[None]
    edges = [np.hypot(*(f(np.pad(x, 2))[2:-2, 2:-2] for f in (sobel_h, sobel_v))) for x in (a, b)]
    assert float(edge_mismatch(*pair)) == pytest.approx(np.square(edges[0] - edges[1]).sum(), 1e-4)
    ssim = structural_similarity(a, b, win_size=31, data_range=1, use_sample_covariance=False)
    assert float(patch_dissimilarity(*pair)) == pytest.approx(1 - ssim, 1e-5)
