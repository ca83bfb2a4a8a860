import attrs
import pytest
import torch

from mpflow.errors import MpflowError
from mpflow.numerics.random import white_noise
from mpflow.protocols import State
from mpflow_samplers import DPS, BestOf, GradientSeed, Guided, Interpolate


@attrs.frozen
class Recording:
    """Its image is its seed, plus noise at each step. It notes every image."""

    jitter: float
    images: list = attrs.field(factory=list)
    steps = 3

    def start(self, posterior, seed):
        return State(seed, seed)

    def step(self, posterior, state, generator):
        self.images.append(state.x + self.jitter * white_noise(state.x, generator))
        return State(self.images[-1], self.images[-1], state.step + 1)


@pytest.mark.parametrize("jitter", [0.0, 1.0])
def test_each_slice_goes_on_from_its_own_best_trial(gaussian, generator, jitter):
    posterior, sampler = gaussian.posterior(), Recording(jitter)
    state = BestOf(seeds=12, steps=1).seed(sampler, posterior, generator)
    trials = torch.stack(sampler.images[:12])
    misfits = ((trials.numpy() @ gaussian.matrix.T - gaussian.y) ** 2).sum((2, 3))
    winners = misfits.argmin(0)
    assert len(set(winners)) > 1
    assert state.step == 1
    assert torch.equal(state.x, trials[winners, range(3)])


def test_guidance_can_decide_the_ranking(gaussian, generator):
    posterior, sampler = gaussian.posterior(lambda x: x[:, 0, 0]), Recording(0.0)
    state = BestOf(seeds=8, steps=1, guidance_weight=1e3).seed(sampler, posterior, generator)
    assert torch.equal(state.x[:, 0, 0], torch.stack(sampler.images[:8])[..., 0, 0].amin(0))


def test_gradient_steps_reach_a_seed_that_fits_and_keep_its_norm(gaussian, generator):
    posterior, sampler = gaussian.posterior(), Recording(0.0)
    state = GradientSeed(iterations=30, rate=0.2).seed(sampler, posterior, generator)
    before = sampler.images[0]
    assert (posterior.misfit(state.x) < 1e-3 * posterior.misfit(before)).all()
    torch.testing.assert_close(state.x.norm(dim=(1, 2)), before.norm(dim=(1, 2)))


@pytest.mark.parametrize("sampler", [Guided(steps=5, level=0.3), DPS(steps=5, level=0.3)])
def test_gradients_pass_through_samplers_that_take_their_own(gaussian, generator, sampler):
    posterior = gaussian.posterior()
    idle, moved = (
        GradientSeed(steps=2, rate=rate).seed(sampler, posterior, generator.clone_state())
        for rate in (1e-6, 0.1)
    )
    assert (posterior.misfit(moved.image) < 0.7 * posterior.misfit(idle.image)).all()
    assert not moved.x.requires_grad


def test_a_sampler_that_ignores_its_seed_is_refused(gaussian, generator):
    with pytest.raises(MpflowError, match="does not depend on its seed"):
        GradientSeed().seed(Interpolate(), gaussian.posterior(), generator)
