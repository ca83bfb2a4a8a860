"""The k-space operators against dense matrices that are built from the definition."""

import attrs
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from mpflow.solver.operators import adjoint_error, measure, white_noise
from mpflow_operators.kspace.coils.multi_coil import MultiCoil, ring_of_coils
from mpflow_operators.kspace.single_coil import SingleCoil

MASKS = {"columns": (0, 1, 0), "rows": (1, 0, 0), "points": (1, 1, 0), "by slice": (0, 1, 1)}


def build(shape, varies, coils, real, generator):
    sizes = [size if free else 1 for size, free in zip(shape, varies, strict=True)]
    mask = (torch.rand(sizes, generator=generator) < 0.5).expand(*shape[:2], -1)
    if coils == 1:
        return SingleCoil(mask, real)
    return MultiCoil(mask, 1.3 * ring_of_coils(shape[:2], coils, generator), real, iterations=30)


def dense(operator, index):
    def dft(size):
        place = np.arange(size) - size // 2
        return torch.tensor(np.exp(-2j * np.pi * np.outer(place, place) / size) / size**0.5)

    mask = operator.select(2, slice(index, index + 1)).sampled[..., 0]
    fourier = mask.flatten()[:, None] * torch.kron(*map(dft, mask.shape))
    maps = getattr(operator, "maps", torch.ones(1, 1))
    return torch.cat([fourier * sensitivity.flatten() for sensitivity in maps])


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("coils", [1, 3])
@pytest.mark.parametrize("mask", MASKS)
def test_forward_adjoint_and_prox(mask, coils, real, generator):
    for shape in [(17, 19, 2), (16, 19, 2), (16, 16, 2)]:
        operator = build(shape, MASKS[mask], coils, real, generator)
        like = torch.empty(shape, dtype=torch.float32 if real else torch.complex64)
        assert adjoint_error(operator, like, generator) < 1e-4

    operator = build((7, 10, 2), MASKS[mask], coils, real, generator)
    x, other = (white_noise(like.new_empty(7, 10, 2), generator) for _ in range(2))
    y, matrix = measure(operator, other, 0.5, generator), dense(operator, 1)
    start, data = (t[..., 1].flatten().to(matrix.dtype) for t in (x, y))
    assert_close(operator.forward(x)[..., 1].flatten(), (matrix @ start).to(y.dtype))
    normal, target = matrix.mH @ matrix + 0.2 * torch.eye(70), matrix.mH @ data + 0.2 * start
    best = torch.linalg.solve(*((normal.real, target.real) if real else (normal, target)))
    assert_close(operator.prox(x, y, 0.2)[..., 1].flatten(), best.to(x.dtype), atol=1e-3, rtol=0)


@pytest.mark.parametrize("coils", [1, 3])
def test_a_slice_is_solved_alone_and_stays_finite(coils, generator):
    operator = build((16, 19, 4), MASKS["by slice"], coils, True, generator)
    operator = operator if coils == 1 else attrs.evolve(operator, iterations=3)
    x = torch.randn(16, 19, 4, generator=generator) * torch.tensor([1, 0, 1e3, 1])
    y, start = operator.forward(x), torch.zeros_like(x)
    together = operator.prox(start, y, 0.0)
    assert together.isfinite().all()
    alone = operator.select(2, slice(3, 4)).prox(start[..., 3:], y[..., 3:], 0.0)
    assert_close(together[..., 3:], alone)


@pytest.mark.parametrize("coils", [1, 3])
def test_noise_is_sigma_in_each_real_component(coils, generator):
    operator = build((64, 64, 4), MASKS["points"], coils, True, generator)
    y = measure(operator, torch.zeros(64, 64, 4), 0.3, generator)
    assert y[..., operator.sampled[..., 0], :].imag.std() == pytest.approx(0.3, rel=0.03)
    assert not y[..., ~operator.sampled[..., 0], :].any()
