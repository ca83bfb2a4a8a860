"""A seed gives one image, however many slices the device's memory holds at a time."""

import numpy as np
import pytest

import mpflow
from mpflow.adapters import DenoiserPrior
from mpflow.data.phantom import head_phantom
from mpflow.recipe import load_recipe

METHODS = {
    "draw": ("draw", []),
    "dps": ("dps", []),
    "best-of": ("draw", ["seeder=best-of", "seeder.seeds=3", "seeder.steps=1"]),
}


def shrink(slices, level):
    """A network's rounding would depend on the batch, and hide a small difference in the noise."""
    return 0.5 + (slices - 0.5) * 0.1 / (0.1 + level**2)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("task", ["sr4", "kspace4"])
def test_draws_do_not_depend_on_the_batch_size(task, method, monkeypatch):
    scan = mpflow.simulate(head_phantom((32, 32, 5))["t2"], recipe=task).scan
    name, settings = METHODS[method]
    recipe = load_recipe(name, ["sampler.steps=3", *settings])

    def draw(pixels, seed):
        monkeypatch.setattr("mpflow.solver.solve.batch_pixels", lambda device: pixels)
        prior = {"prior": DenoiserPrior(shrink)}
        return mpflow.reconstruct(scan, recipe=recipe, settings=prior, seed=seed).data

    whole, in_pairs, other_seed = draw(10**6, 1), draw(2 * 32 * 32, 1), draw(10**6, 2)
    assert np.abs(in_pairs - whole).max() < 1e-3 * np.abs(other_seed - whole).max()
