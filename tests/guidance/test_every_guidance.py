"""What samplers rely on, for each guidance, with the shipped weights."""

import pytest
import torch

from mpflow.errors import MpflowError
from mpflow.protocols import Context
from mpflow.recipe import component
from mpflow.scans.intensity import intensity_scale

LEARNED = ["pamri", "dense-pamri"]
each = pytest.mark.parametrize("name", [*LEARNED, "nmi", "canny", "mse"])


@pytest.fixture(scope="module")
def slices(block):
    """Three slices of each contrast."""
    volumes = {name: block[name].data for name in ("t1", "t2", "flair")}
    scaled = {name: torch.tensor(v / intensity_scale(v)).float() for name, v in volumes.items()}
    return {name: v[..., 10::10].movedim(-1, 0) for name, v in scaled.items()}


def measure(name, x, aux, coverage=None, contrasts=("t2", "t1")):
    """The loss, and its gradient."""
    coverage = torch.ones_like(aux) if coverage is None else coverage
    stack = (aux * coverage)[:, None].expand(-1, 5, -1, -1)
    context = Context(*contrasts, stack, stack, stack, coverage, 0.01, 1.0)
    x = x.clone().requires_grad_()
    loss = component("guidance", {"name": name}).bind(context)(x)
    return loss.detach(), torch.autograd.grad(loss.sum(), x)[0]


@pytest.mark.parametrize("contrast", ["t2", "flair"])
@pytest.mark.parametrize("name", [*LEARNED, "nmi", "canny"])
def test_the_true_slice_agrees_better_than_a_shifted_one(name, contrast, slices):
    true, shifted = (
        measure(name, slices[contrast].roll((by, by), (1, 2)), slices["t1"], None, (contrast, "t1"))
        for by in (0, 4)
    )
    assert (true[0] < shifted[0]).all()


@each
def test_a_step_down_the_gradient_lowers_the_loss(name, slices):
    x = slices["t2"].roll(2, 1)
    loss, gradient = measure(name, x, slices["t1"])
    step = 0.02 * gradient / gradient.abs().amax((1, 2), keepdim=True)
    assert (measure(name, x - step, slices["t1"])[0] < loss).all()


@each
def test_a_slice_is_judged_alone_and_the_same_each_time(name, slices):
    x, aux = slices["t2"], slices["t1"]
    loss, gradient = measure(name, x, aux)
    assert torch.equal(measure(name, x, aux)[1], gradient)
    alone = measure(name, x[1:2], aux[1:2])
    assert float(alone[0]) == pytest.approx(float(loss[1]), rel=0.02)  # bf16
    assert (alone[1] - gradient[1]).norm() < 0.1 * gradient[1].norm()


@each
def test_nothing_is_pulled_where_there_is_no_aux(name, slices):
    coverage = torch.ones_like(slices["t1"])
    coverage[0], coverage[1, :, 56:] = 0, 0
    loss, gradient = measure(name, slices["t2"], slices["t1"], coverage)
    assert loss[0] == 0
    assert not gradient[coverage == 0].any()
    assert gradient[1].any()


@each
@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (17, 19), (33, 54)])
def test_any_size_and_blank_slices_stay_finite(name, shape, slices):
    x, aux = (slices[c][:, : shape[0], : shape[1]].clone() for c in ("t2", "t1"))
    x[:2], aux[1:] = 0, 0
    for pair in (x, aux), (x[1:], aux[1:]):
        loss, gradient = measure(name, *pair)
        assert loss.shape == (len(pair[0]),)
        assert loss.isfinite().all() and gradient.isfinite().all()


@pytest.mark.parametrize("name", LEARNED)
@pytest.mark.parametrize("pair", [("pd", "t1"), ("t2", "flair"), ("any", "any"), ("t1", "t2")])
def test_a_pair_that_was_not_trained_is_refused_by_name(name, pair, slices):
    with pytest.raises(MpflowError, match=f"t2 or flair by t1, not '{pair[0]}' by '{pair[1]}'"):
        measure(name, slices["t2"], slices["t1"], contrasts=pair)
