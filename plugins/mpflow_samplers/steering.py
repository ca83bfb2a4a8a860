"""The gradients that steer a sampler: towards the measurement, and towards the guide."""

from collections.abc import Callable

import torch
from torch import Tensor

from mpflow.protocols import Posterior
from mpflow.toolkit import inner

PIXELS = (1, 2)
TINY = 1e-20  # an empty slice gives 0 / TINY, and not 0 / 0
_STRIDE = 0.003  # the RMS change of a step on ‖A x − y‖, over bright tissue; see `step_size`


def value_and_gradient(
    function: Callable[[Tensor], tuple[Tensor, Tensor]], x: Tensor
) -> tuple[Tensor, Tensor]:
    """`function` gives a value and a loss. Returns that value, and the gradient of the loss.

    Where a seeder is itself differentiating x, the value stays in its graph.
    """
    tracked = x.requires_grad
    with torch.enable_grad():
        x = x if tracked else x.detach().requires_grad_()
        value, loss = function(x)
        [gradient] = torch.autograd.grad(loss.sum(), x, retain_graph=tracked)
    return value if tracked else value.detach(), gradient


def guidance_pull(posterior: Posterior, image: Tensor, size: float) -> Tensor:
    """∇L_P, scaled on each slice so that a typical pixel of it has this size.

    Losses differ in scale by orders of magnitude, and one weight is to suit them all. The typical
    size is Σ|g|² / Σ|g|, which the amount of background does not change.
    """
    loss = posterior.guidance
    if loss is None or not size:
        return image.new_zeros(())
    _, gradient = value_and_gradient(lambda x: (x, loss(x)), image.detach())
    gradient = gradient / (gradient.abs().sum(PIXELS, keepdim=True) + TINY)
    return gradient * (size / (inner(gradient, gradient, PIXELS) + TINY))


def guided_estimate(posterior: Posterior, noisy: Tensor, level: float, weight: float) -> Tensor:
    """The denoiser's estimate, pulled by the guidance as far as `weight` times the level."""
    clean = posterior.denoise(noisy, level).image
    return clean - guidance_pull(posterior, clean, weight * level)


def squared_operator_norm(posterior: Posterior, iterations: int = 8) -> Tensor:
    """‖A‖² of each slice, by power iteration."""
    operator, x = posterior.operator, posterior.first + 1
    for _ in range(iterations):
        mapped = operator.forward(x)
        energy = posterior.energy(mapped) + TINY
        norm = energy / (inner(x, x, PIXELS).sum_to_size(energy.shape) + TINY)
        x = operator.adjoint(mapped) / norm
    return norm


def step_size(posterior: Posterior, norm: Tensor, squared: bool) -> Tensor:
    """α for a gradient step on ‖A x − y‖² or on ‖A x − y‖, from `norm` = ‖A‖².

    The first is Landweber's step. At 240 × 240 the second is 2.9 for 4× and 5.8 for 8× pixels,
    close to the 3 and 6 that did best in trials.
    """
    pixels = posterior.first.numel() / len(norm)
    return 1 / (2 * norm) if squared else _STRIDE * (pixels / norm).sqrt()


def data_loss(posterior: Posterior, image: Tensor, squared: bool) -> Tensor:
    misfit = posterior.misfit(image)
    return misfit if squared else (misfit + TINY).sqrt()


def through_prior(
    posterior: Posterior, noisy: Tensor, level: float, alpha: Tensor, squared: bool, pull: float
) -> tuple[Tensor, Tensor]:
    """The clean estimate x̂, and α·∇(data loss + λ·L_P) at x̂ with respect to `noisy`.

    λ is such that the guidance's part has the size `pull` before it passes through the network.
    """

    def objective(x: Tensor) -> tuple[Tensor, Tensor]:
        clean = posterior.denoise(x, level).image
        guidance = (guidance_pull(posterior, clean, pull) * clean.conj()).real.sum()
        return clean, (alpha * data_loss(posterior, clean, squared)).sum() + guidance

    return value_and_gradient(objective, noisy)
