"""A network that has grown gives the answers that it gave before."""

import pytest
import torch

from mpflow.protocols import Context
from mpflow.testing import toys
from mpflow_flow.cues import guide_cues
from mpflow_flow.denoiser import NetworkDenoiser, contrast_labels
from mpflow_flow.growth import grown
from mpflow_flow.network import WEIGHTS, Architecture

LARGER = Architecture((8, 8, 8, 32), ("any", "pd"), (1, 0, 2), True, True)


def two_steps(network, contrast):
    whole = toys.context()
    stacks = (s[..., :48, :48] for s in (whole.first_stack, whole.aux_stack, whole.seen_stack))
    context = Context("", "", *stacks, whole.coverage[:, :48, :48], 0.01, 0.5)
    labels = contrast_labels(network, [(contrast, contrast)], context.coverage)
    denoise = NetworkDenoiser(network, context, labels, refines=True)
    return denoise(context.first, 0.15, denoise(context.first, 0.2))


@pytest.mark.parametrize("contrast", ["t2", "pd"])
@torch.no_grad()
def test_the_shipped_weights_grow_without_a_change(contrast, tmp_path):
    file = WEIGHTS["unrolled"]
    shipped = file.load(file.find("shipped"))
    larger = grown(shipped, LARGER)
    assert larger.architecture.widths == (*shipped.architecture.widths, 32)
    assert len(larger.deepen[2]) == 2
    before, after = (two_steps(network, contrast) for network in (shipped, larger))
    torch.testing.assert_close(after.image, before.image, atol=5e-3, rtol=0)  # bf16
    assert (before.log_error, after.log_error.shape) == (None, after.image.shape)


def test_the_cues_scale_the_guides_detail_by_the_local_slope(generator):
    guide = torch.rand(1, 1, 36, 36, generator=generator).expand(1, 5, 36, 36)
    context = Context("", "", 1 - 0.5 * guide, guide, guide, torch.ones(1, 36, 36), 0.01, 1.0)
    scaled, correlation = guide_cues(context, [torch.ones(1, 36, 36)])[0, :2]
    torch.testing.assert_close(scaled, torch.full_like(scaled, 8 * -0.5), atol=0.1, rtol=0)
    assert correlation.max() < -0.95
