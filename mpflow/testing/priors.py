"""The contracts of priors and guidance, which both bind to a context."""

import attrs
import torch
from torch import Tensor

from mpflow.numerics.random import white_noise
from mpflow.protocols import AuxGuidance, Context, Prior
from mpflow.scans.contrasts import ANY
from mpflow.solver.tiles import context_of
from mpflow.testing import toys
from mpflow.testing.promises import Device, expect, expect_close, expect_like, seeded, untouched

_LEVEL = 0.2
_LAST = (slice(2, 3), slice(None), slice(None))
_ALONE = "a slice must not depend on the others in its batch"


@torch.no_grad()
def check_prior(prior: Prior, device: Device = "cpu") -> None:
    """It removes noise, repeatably and slice by slice, with or without a guide."""
    context, truth = toys.context("t1", device), toys.AXIAL.slices(toys.volume("t2", device))
    noisy = truth + _LEVEL * white_noise(truth, seeded(device))
    unnamed = attrs.evolve(context, contrast=ANY, aux_contrast=ANY)
    for given in (context, context.without_aux(), unnamed):
        with untouched(noisy, given):
            denoise = prior.bind(given)
            estimate = denoise(noisy, _LEVEL)
        expect_like(estimate.image, noisy, "the estimate")
        expect((estimate.image - truth).norm() < (noisy - truth).norm(), "it must lower the noise")
        with untouched(estimate):
            expect_like(denoise(noisy, _LEVEL, estimate).image, noisy, "the next estimate")
        again = denoise(noisy, _LEVEL).image
        expect_close(again, estimate.image, 1e-5, "one input must give one estimate")

    beside_blanks = noisy * truth.new_tensor([0, 0, 1])[:, None, None]
    together = prior.bind(context)(beside_blanks, _LEVEL).image
    expect_like(together, noisy, "the estimate of a blank slice")
    alone = prior.bind(context_of(context, _LAST))(noisy[_LAST], _LEVEL).image
    expect_close(together[_LAST], alone, 0.02, _ALONE)  # networks may run in bf16


def _loss_and_gradient(
    guidance: AuxGuidance, context: Context, slices: Tensor
) -> tuple[Tensor, Tensor]:
    with untouched(context), torch.enable_grad():
        free = slices.clone().requires_grad_()
        loss = guidance.bind(context)(free)
        expect_like(loss, slices[:, 0, 0], "the loss, one number for each slice,")
        expect(loss.requires_grad, "the loss must be differentiable")
        [gradient] = torch.autograd.grad(loss.sum(), free)
    expect(gradient.isfinite().all(), "the gradient must be finite, on flat slices too")
    return loss.detach(), gradient


def check_guidance(guidance: AuxGuidance, device: Device = "cpu") -> None:
    """A differentiable loss for each slice, which favours the anatomy of the guide."""
    context, truth = toys.context("t1", device), toys.AXIAL.slices(toys.volume("t2", device))
    slices = context.first
    loss, gradient = _loss_and_gradient(guidance, context, slices)
    expect(gradient.any(), "the gradient must not be zero")
    again, _ = _loss_and_gradient(guidance, context, slices)
    expect_close(again, loss, 1e-5, "one input must give one loss")

    beside_blanks = slices * truth.new_tensor([0, 0, 1])[:, None, None]
    _, together = _loss_and_gradient(guidance, context, beside_blanks)
    _, alone = _loss_and_gradient(guidance, context_of(context, _LAST), slices[_LAST])
    expect_close(together[_LAST], alone, 0.1, _ALONE)  # bf16 gradients are rough

    partial = toys.context("t1", device)
    partial.coverage[0] = partial.aux_stack[0] = partial.seen_stack[0] = 0
    _, gradient = _loss_and_gradient(guidance, partial, slices)
    expect(not gradient[0].any(), "it must leave alone a slice that the guide does not cover")

    def favours_truth(aux: str) -> bool:
        bound = guidance.bind(toys.context(aux, device))
        return bool(bound(truth).sum() < bound(truth.roll((5, 5), (1, 2))).sum())

    # A pixel-wise loss can do so only between equal contrasts.
    favoured = favours_truth("t1") or favours_truth("t2")
    expect(favoured, "the loss must be lower for aligned slices than for shifted ones")
