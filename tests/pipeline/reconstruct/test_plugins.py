"""A stranger's components, which subclass nothing and define only what is required."""

import pickle

import attrs
import numpy as np
import pytest
import torch

import mpflow
from mpflow import MpflowError, testing
from mpflow.data.phantom import head_phantom
from mpflow.protocols import Estimate, Measured
from mpflow.scans.types import Image

TRUTH = head_phantom((32, 32, 8))["t2"]
MIRRORED = Image(TRUTH.data[::-1].copy(), TRUTH.affine, "mirrored.nii")
PLUGIN = """
import attrs
import torch
from mpflow import Component, hookimpl
from mpflow.protocols import Measured, State

MPFLOW_API = 1

class Flip:
    def forward(self, x):
        return x.flip(0)
    adjoint = forward

@attrs.frozen
class Bare:
    def build(self, shape, generator):
        return Flip()
    def recognises(self, scan):
        return scan.source == "mirrored.nii"

@attrs.frozen
class Explaining(Bare):
    def explain(self, scan, device):
        y = torch.from_numpy(scan.data).to(device)
        return Measured(Flip(), y, 3.0, 1000.0, y.shape, scan.affine, {"mirrored": True})

@attrs.frozen
class Landweber:
    steps: int = 12
    def start(self, posterior, seed):
        return State(0 * seed, 0 * seed)
    def step(self, posterior, state, generator):
        A = posterior.operator
        x = state.x + 0.5 * A.adjoint(posterior.measurement - A.forward(state.x))
        return State(x, x, state.step + 1)

@attrs.frozen
class Worst:
    def score(self, comparison):
        return float((comparison.result - comparison.truth)[comparison.region].abs().max())

@hookimpl
def mpflow_components():
    return [COMPONENTS]
"""


@pytest.fixture
def offer(install):
    def add(*components):
        listed = (f"Component('{kind}', '{name.lower()}', {name})" for kind, name in components)
        install("stranger", PLUGIN.replace("COMPONENTS", ", ".join(listed)))

    return add


@pytest.mark.parametrize("name", ["Bare", "Explaining"])
def test_an_operator_that_recognises_a_scan_is_chosen_without_a_recipe(offer, name):
    offer(("operator", name))
    result = mpflow.reconstruct(MIRRORED)
    assert result.inferred["operator"] == name.lower()
    assert ("mirrored" in result.inferred) == (name == "Explaining")
    assert ("mirrored True" in result.inferred["summary"]) == (name == "Explaining")
    assert np.linalg.norm(result.data - TRUTH.data) < 0.03 * np.linalg.norm(TRUTH.data)
    thick = Image(TRUTH.data, np.diag([1, 1, 2, 1.0]))
    assert (
        mpflow.reconstruct(thick, recipe="interpolate").inferred["operator"] == "super-resolution"
    )


def test_equal_claims_are_refused_until_an_operator_is_named(offer):
    offer(("operator", "Bare"), ("operator", "Explaining"))
    with pytest.raises(MpflowError, match=r"mirrored\.nii: .*bare and explaining.*operator=NAME"):
        mpflow.reconstruct(MIRRORED)
    result = mpflow.reconstruct(MIRRORED, recipe="interpolate", settings=["operator=bare"])
    np.testing.assert_allclose(result.data, TRUTH.data, atol=0.01)


def test_a_wrong_adjoint_is_refused_by_the_operators_name(install):
    source = PLUGIN.replace("COMPONENTS", "Component('operator', 'halved', Bare)")
    install("stranger", source.replace("= forward", "= lambda self, y: y.flip(0) / 2"))
    with pytest.raises(MpflowError, match="'halved' has a wrong adjoint"):
        mpflow.reconstruct(MIRRORED)


def test_a_sampler_needs_only_steps_start_and_step(offer):
    offer(("operator", "Explaining"), ("sampler", "Landweber"))
    testing.check("sampler", "landweber")
    result = mpflow.reconstruct(MIRRORED, settings=["sampler=landweber", "sampler.steps=2"])
    np.testing.assert_allclose(result.data, 0.75 * TRUTH.data, atol=0.01)  # 1/2 + 1/4


def test_a_metric_needs_only_score(offer):
    offer(("metric", "Worst"))
    testing.check("metric", "worst")
    result = TRUTH.data.copy()
    result[16, 16, 4] += 40
    scores = mpflow.evaluate(TRUTH, [Image(result, TRUTH.affine)], metrics=["worst"])
    assert scores.scores[0]["worst"] == pytest.approx(40)


@attrs.frozen
class Watcher:
    """A prior and a seeder, with a setting that is named like an optional method."""

    contrasts: tuple[str, ...] = ("t2",)
    seen: list = attrs.Factory(list)

    def bind(self, context):
        self.seen.append(context)
        return lambda noisy, level, previous=None: Estimate(noisy)

    def seed(self, sampler, posterior, generator):
        self.seen.append(sampler.level)
        return sampler.start(posterior, 0 * posterior.first)


@attrs.frozen
class Turned:
    """An operator and its settings. It measures a complex image, or its two parts side by side."""

    side_by_side: bool = False

    def build(self, shape, generator):
        return self

    def forward(self, x):
        return torch.cat([(x + 0j).real, (x + 0j).imag]) if self.side_by_side else x * 1j

    def adjoint(self, y):
        return torch.complex(*y.chunk(2)) if self.side_by_side else y * -1j

    def is_kspace(self, y):
        return False

    def explain(self, scan, device):
        y = self.forward(torch.from_numpy(scan.data) * (0.6 + 0.8j))
        return Measured(self, y, 1.0, 1000.0, scan.data.shape, scan.affine)


def test_a_setting_may_share_the_name_of_an_optional_method():
    result = mpflow.reconstruct(TRUTH, recipe="deblur", settings={"prior": Watcher()})
    assert "notes" not in result.inferred


def test_a_seeder_can_read_the_settings_of_its_sampler():
    settings = {"seeder": (seeder := Watcher()), "prior": Watcher(), "sampler": {"level": 0.07}}
    mpflow.reconstruct(TRUTH, recipe="deblur", settings=settings)
    assert set(seeder.seen) == {0.07}


@pytest.mark.parametrize("side_by_side", [False, True])
def test_a_complex_image_is_shown_as_its_magnitude_whatever_is_measured(side_by_side, tmp_path):
    settings = {"operator": Turned(side_by_side), "prior": Watcher(), "register": False}
    guide = head_phantom((32, 32, 8))["t1"]
    result = mpflow.reconstruct(TRUTH, guide, tmp_path / "out.nii", settings=settings)
    np.testing.assert_allclose(result.data, TRUTH.data, atol=1)
    np.testing.assert_allclose(result.complex_image, TRUTH.data * (0.6 + 0.8j), atol=1)


def test_a_complex_image_is_not_simulated_as_kspace():
    with pytest.raises(MpflowError, match="nor complex k-space"):
        mpflow.simulate(TRUTH, settings={"operator": Turned()})


def test_a_simulation_by_a_bare_operator_can_be_sent_to_a_worker():
    made = pickle.loads(pickle.dumps(mpflow.simulate(TRUTH, settings={"operator": Turned(True)})))
    assert made.operator.side_by_side and made.operator.free_axes == ()
