import math

import pytest
import torch
from mpflow_template import EchoTrain, EdgeDirection

import mpflow
from mpflow import testing
from mpflow.data.phantom import head_phantom
from mpflow.protocols import Context


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_operator_contract(axis):
    testing.check("operator", "echo-train", axis=axis)


def test_guidance_contract():
    testing.check("guidance", "edge-direction")


def test_a_line_halfway_out_has_decayed_for_half_the_train():
    wave = torch.cos(torch.arange(16) * math.pi / 2).expand(3, 2, 16)
    operator = EchoTrain(duration=160, t2=80, axis=2).build(wave.shape, torch.Generator())
    torch.testing.assert_close(operator.forward(wave), wave / math.e)


@pytest.mark.parametrize("degrees", [0, 30, 90, 180])
def test_the_loss_between_two_ramps_is_the_squared_sine(degrees):
    rows, cols = torch.meshgrid(torch.arange(8.0), torch.arange(9.0), indexing="ij")
    stack, angle = rows.expand(1, 5, 8, 9), math.radians(degrees)
    context = Context("t2", "t1", stack, stack, stack, torch.ones(1, 8, 9), 0.01, 1.0)
    turned = 3 * (rows * math.cos(angle) + cols * math.sin(angle))
    loss = EdgeDirection(edge=1e-4).bind(context)(turned[None])
    assert float(loss) == pytest.approx(math.sin(angle) ** 2, abs=1e-5)


def test_the_recipe_sharpens_a_phantom():
    head = head_phantom((64, 72, 4))
    blurred = mpflow.simulate(head["t2"], recipe="fast-spin-echo", noise=0.005).scan
    result = mpflow.reconstruct(blurred, head["t1"], recipe="fast-spin-echo")
    before, after = (((image.data - head["t2"].data) ** 2).mean() for image in (blurred, result))
    assert after < before / 2
