"""How real-valued slices differ in their edges and structure. Each gives (slices, 1, 1)."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d

_PATCH = 32  # pixels a side, as in DynamicDPS
_C1, _C2 = 0.01**2, 0.03**2  # SSIM's stabilising constants, from Wang et al. 2004


def _sobel_magnitude(slices: Tensor) -> Tensor:
    across = torch.outer(slices.new_tensor([1, 2, 1]) / 4, slices.new_tensor([-1, 0, 1]))
    edges = conv2d(slices[:, None], torch.stack([across, across.T])[:, None], padding=1)
    return (edges.square().sum(1) + 1e-8).sqrt()


def edge_mismatch(a: Tensor, b: Tensor) -> Tensor:
    """The squared norm of the difference between Sobel magnitudes."""
    return (_sobel_magnitude(a) - _sobel_magnitude(b)).square().sum((1, 2), keepdim=True)


def patch_dissimilarity(a: Tensor, b: Tensor) -> Tensor:
    """1 − SSIM (Wang et al. 2004) for a data range of 1, as a mean over 32 × 32 patches."""
    moments = torch.stack([a, b, a * a + b * b, a * b])
    mean_a, mean_b, squares, product = avg_pool2d(moments, _PATCH, ceil_mode=True)
    brightness, shared = mean_a**2 + mean_b**2, mean_a * mean_b
    luminance = (2 * shared + _C1) / (brightness + _C1)
    structure = (2 * (product - shared) + _C2) / (squares - brightness + _C2)
    return 1 - (luminance * structure).mean((1, 2), keepdim=True)
