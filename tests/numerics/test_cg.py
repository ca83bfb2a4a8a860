import pytest
import torch
from torch.testing import assert_close

from mpflow.numerics.cg import conjugate_gradients, damped_least_squares


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_it_matches_a_direct_solve(dtype, generator):
    root = torch.randn(12, 12, dtype=dtype, generator=generator)
    matrix, target = root @ root.mH + torch.eye(12), root[:, 0] + 1
    solved = conjugate_gradients(matrix.mv, target, 40, tolerance=1e-12)
    assert_close(solved, torch.linalg.solve(matrix, target))


def test_a_zero_target_or_a_singular_map_stays_finite():
    diagonal = torch.tensor([0.0, 1.0, 2.0])
    assert not conjugate_gradients(diagonal.mul, torch.zeros(3), 5).any()
    assert conjugate_gradients(diagonal.mul, torch.tensor([1.0, 0, 0]), 5).isfinite().all()
    assert_close(conjugate_gradients(diagonal.mul, diagonal, 5), torch.tensor([0.0, 1, 1]))


def test_systems_in_a_batch_do_not_feel_each_other(generator):
    diagonal = 0.1 + torch.rand(30, generator=generator)
    targets = torch.randn(4, 30, generator=generator) * torch.tensor([[1], [0], [1e4], [1e-4]])
    together = conjugate_gradients(diagonal.mul, targets, 3, axes=(1,))
    for solved, target in zip(together, targets, strict=True):
        assert_close(solved, conjugate_gradients(diagonal.mul, target, 3), atol=0, rtol=1e-4)


def test_damped_least_squares_is_exact_after_as_many_iterations_as_unknowns(generator):
    matrix, target = torch.randn(5, 4, dtype=torch.complex128, generator=generator).split(3, 1)
    found = damped_least_squares(matrix.matmul, matrix.mH.matmul, target, 0.3, 3)
    normal = matrix.mH @ matrix + 0.3 * torch.eye(3, dtype=torch.float64)
    assert_close(found, torch.linalg.solve(normal, matrix.mH @ target))
