"""Every sampler through the solver: on each kind of operator, and from its recipe."""

import attrs
import pytest
import torch

from mpflow.numerics.random import white_noise
from mpflow.protocols import Sampler, complete, gain
from mpflow.recipe import component, load_recipe
from mpflow.solver.operators import linear_estimate, measure
from mpflow.solver.problem import Guide, Method, Problem
from mpflow.solver.sampling import advance
from mpflow.solver.solve import solve
from mpflow.testing import toys
from mpflow_operators.kspace.single_coil import SingleCoil
from mpflow_samplers import DPS, DiffPIR, DirectionalTV, Draw, DynamicDPS, Guided, Proximal

SAMPLERS = [
    Proximal(steps=2),
    Guided(steps=3),
    Guided(steps=3, squared=True),
    DPS(steps=3),
    DynamicDPS(steps=3, level=0.05, estimate=DirectionalTV(steps=3)),
    DiffPIR(steps=3),
    Draw(steps=3, level=0.05),
    DirectionalTV(steps=5),
]
# Steps, and draws to average. One draw has twice the squared error of the posterior's mean.
ENOUGH = {Guided: (14, 2), DPS: (20, 2), DiffPIR: (3, 2), Draw: (4, 5)}
OPERATORS = {
    "thick": {"name": "super-resolution", "factors": [1, 3, 1]},
    "no free axis": {"name": "super-resolution", "factors": [2, 2, 1.5]},
    "blur": {"name": "blur"},
    "kspace": {"name": "kspace", "acceleration": 2},
    "coils": {"name": "kspace", "acceleration": 2, "coils": 2},
    "complex": {"name": "kspace", "acceleration": 2},
}


def name_of(sampler):
    return type(sampler).__name__


def problem_of(kind, generator):
    truth = toys.volume("t2")
    operator = component("operator", OPERATORS[kind]).build(truth.shape, generator)
    if kind == "complex":
        operator, truth = SingleCoil(operator.sampled, real=False), truth * (0.6 + 0.8j)
    y = measure(operator, truth, 0.01, generator)
    guide = Guide(toys.volume("t1"), contrast="t1")
    return Problem(operator, y, 0.01, truth.shape, (guide,), "t2"), truth


@pytest.mark.parametrize("kind", OPERATORS)
@pytest.mark.parametrize("sampler", SAMPLERS, ids=name_of)
def test_every_sampler_solves_every_operator(sampler, kind, generator):
    problem, truth = problem_of(kind, generator)
    operator, y = problem.operator, problem.measurement
    steps, samples = ENOUGH.get(type(sampler), (sampler.steps, 1))
    prior = component("prior", {"name": "flow"}).for_sampler(complete(Sampler, sampler))
    guidance = component("guidance", {"name": "canny"})
    x, _ = solve(
        problem, Method(attrs.evolve(sampler, steps=steps), prior, guidance, samples=samples)
    )
    assert x.dtype == truth.dtype
    # A sampler that did nothing would give one of these two.
    for given in (operator.interpolate(y), linear_estimate(operator, y, 0.01, gain(operator, x))):
        assert (x - truth).norm() < 0.99 * (given - truth).norm()


@pytest.mark.parametrize("sampler", SAMPLERS, ids=name_of)
def test_a_slice_does_not_feel_the_others(sampler, gaussian, generator):
    """Not even an empty one, whose norms are all zero."""
    images = []
    for others in (1.0, 0.0):
        kept = torch.tensor([others, 1, others])[:, None, None]
        y = gaussian.y * kept.numpy()
        posterior = attrs.evolve(gaussian, y=y, mean=0.0).posterior(lambda x: (x**4).mean((1, 2)))
        same = generator.clone_state()
        start = sampler.start(posterior, white_noise(posterior.first, same) * kept)
        images.append(advance(sampler, posterior, start, same, sampler.steps).image)
    assert images[1].isfinite().all()
    torch.testing.assert_close(images[0][1], images[1][1])


@pytest.mark.parametrize(
    "name", ["paper", "zero-shot", "dps", "dynamic-dps", "diffpir", "tv", "dtv"]
)
def test_a_recipe_beats_interpolation_on_the_phantom(name, generator):
    problem, truth = problem_of("thick", generator)
    quick = ["seeder.seeds=2", "seeder.steps=1"] if name == "paper" else []
    recipe = load_recipe(name, quick).for_operator("super-resolution")
    method = Method(recipe.sampler, recipe.prior, recipe.guidance, recipe.seeder)
    plain = problem.operator.interpolate(problem.measurement)
    assert (solve(problem, method)[0] - truth).norm() < (plain - truth).norm()


def test_the_interpolate_recipe_is_zero_filling(generator):
    problem, _ = problem_of("complex", generator)
    x, _ = solve(problem, Method(load_recipe("interpolate").sampler))
    shifted = torch.fft.ifftshift(problem.measurement, (0, 1))
    expected = torch.fft.fftshift(torch.fft.ifft2(shifted, dim=(0, 1), norm="ortho"), (0, 1))
    torch.testing.assert_close(x, expected)
