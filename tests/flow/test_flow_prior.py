"""The rectified flow and its network."""

import pytest
import torch

from mpflow import MpflowError
from mpflow.numerics import flow
from mpflow.protocols import Context, Estimate
from mpflow.weights import save_tensors
from mpflow_flow.flow_stage import flow_matching_loss
from mpflow_flow.prior import Flow


def context_of(aux, contrast="t2", covered=1.0):
    stack = aux[:, None].expand(-1, 5, -1, -1)
    return Context(contrast, "t1", stack, stack, stack, torch.full_like(aux, covered), 0.01, 1.0)


@pytest.fixture(scope="module")
def slices(slab):
    return [torch.from_numpy(slab[c].data[30:97, 60:135, 2])[None] / 1000 for c in ("t2", "t1")]


def test_the_clean_estimate_adds_the_velocity():
    noise, clean = torch.tensor(-1.0), torch.tensor(3.0)
    x = flow.between(noise, clean, 0.25)
    assert (x, flow.velocity(x, clean, 0.25)) == (0, 4)
    assert x / 0.25 == clean + flow.level_at(0.25) * noise


@pytest.mark.parametrize("time", [0.2, 0.7])
def test_eq_5_has_its_closed_form_minimum_for_gaussian_data(time, generator):
    """Var(x₁ − z | x_t) = v / (t²v + (1 − t)²) for x₁ ~ N(0, v)."""
    variance = 4.0
    clean, noise = torch.randn(2, 1, 500, 500, generator=generator)

    def wiener(noisy, level, previous=None):
        return Estimate(noisy * variance / (variance + level**2))

    loss = flow_matching_loss(wiener, clean * variance**0.5, noise, torch.tensor(time))
    assert float(loss) == pytest.approx(variance / (time**2 * variance + (1 - time) ** 2), rel=0.01)


def test_the_shipped_flow_denoises_and_the_aux_helps(slices, generator):
    clean, aux = slices
    noisy = clean + 0.3 * torch.randn(clean.shape, generator=generator)
    priors = [Flow("flow", conditioned) for conditioned in (False, True)]
    alone, guided = ((p.bind(context_of(aux))(noisy, 0.3).image - clean).std() for p in priors)
    assert guided < 0.9 * alone < 0.12


def test_an_absent_aux_is_not_a_dark_one(slices):
    clean, _ = slices
    dark, absent = (
        Flow("flow").bind(context_of(0 * clean, covered=c))(clean, 0.3).image for c in (1.0, 0.0)
    )
    unconditional = Flow("flow", conditioned=False).bind(context_of(clean))(clean, 0.3).image
    assert torch.equal(absent, unconditional)
    assert (dark - absent).abs().max() > 0.02


def test_an_unknown_contrast_runs_as_any(slices):
    clean, aux = slices
    pd, unnamed, t2 = (
        Flow().bind(context_of(aux, c))(clean, 0.2).image for c in ("pd", "any", "t2")
    )
    assert torch.equal(pd, unnamed)
    assert not torch.equal(pd, t2)


def test_other_files_are_refused_as_weights(slices, tmp_path):
    path, context = tmp_path / "unrolled.safetensors", context_of(slices[1])
    torch.save({"a": torch.ones(1)}, path)
    with pytest.raises(MpflowError, match="cannot be loaded"):
        Flow(weights=str(tmp_path)).bind(context)
    save_tensors(path, "unrolled", {"a": torch.ones(1)}, {})
    with pytest.raises(MpflowError, match="do not fit"):
        Flow(weights=str(tmp_path)).bind(context)
