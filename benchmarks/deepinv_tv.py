"""deepinv's total variation as a peer. It is given mpflow's exact data step, which favours it."""

from itertools import product

import deepinv
import torch

WEIGHTS = (0.05, 0.12, 0.3)  # over the noise level and the root of the operator's gain
THRESHOLDS = (0.01, 0.035)  # the weight times ADMM's step size
MOST_STEPS = 50


class _Physics(deepinv.physics.LinearPhysics):
    """Images are (slices, 1, rows, cols)."""

    def __init__(self, operator):
        super().__init__(
            A=lambda x: operator.forward(_volume(x)),
            A_adjoint=lambda y: _images(operator.adjoint(y)),
        )
        self.operator = operator

    def prox_l2(self, z, y, gamma, **_):
        return _images(self.operator.prox(_volume(z), y, 1 / gamma))


def _volume(images):
    return images[:, 0].permute(1, 2, 0)


def _images(volume):
    return volume.permute(2, 0, 1)[:, None].contiguous()


@torch.no_grad()
def iterates(problem, weight, threshold):
    """ADMM's volume after each step."""
    physics, y = _Physics(problem.operator), problem.measurement
    strength = (
        weight * problem.noise * float(problem.operator.forward(torch.ones(problem.shape)).norm())
    )
    strength /= torch.Size(problem.shape).numel() ** 0.5
    params = {"lambda": strength, "stepsize": threshold / strength, "g_param": None, "beta": 1.0}
    step, prior = (
        deepinv.optim.optim_iterators.ADMMIteration(has_cost=False),
        deepinv.optim.TVPrior(n_it_max=3),
    )
    first = _images(problem.operator.interpolate(y))
    state = {"est": (first, torch.zeros_like(first))}
    while True:
        state = step(state, deepinv.optim.L2(), prior, params, y, physics)
        yield _volume(state["est"][0])


def tune(problem, score):
    """The weight, threshold and fewest steps that come within 0.05 dB of the best of all."""
    traces = {
        setting: [
            score(x) for _, x in zip(range(MOST_STEPS), iterates(problem, *setting), strict=False)
        ]
        for setting in product(WEIGHTS, THRESHOLDS)
    }
    enough = max(map(max, traces.values())) - 0.05
    reached = [
        (n, s) for s, trace in traces.items() for n, psnr in enumerate(trace, 1) if psnr >= enough
    ]
    steps, setting = min(reached)
    return setting, steps
