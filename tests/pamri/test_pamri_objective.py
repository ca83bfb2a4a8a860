import math

import pytest
import torch

from mpflow_pamri.objective import Objective, contrastive_loss, reconstruction_loss
from mpflow_pamri.retrieval import hits


def equation_6(target, aux, nmi):
    """Term by term, as printed, with τ from 0.05 to 0.15."""
    count = len(target)
    e = [vector / vector.norm() for vector in (*target, *aux)]

    def term(i, k):
        return math.exp(float(e[i] @ e[k]) / (0.05 + 0.1 * (1 - float(nmi[i, k]))))

    def pair(i, j):
        targets = sum(term(i, k) for k in range(count))
        auxes = sum(term(i, count + k) for k in range(count))
        return -math.log(term(i, j) / (targets + auxes - term(i, i)))

    return sum(pair(i, count + i) + pair(count + i, i) for i in range(count)) / (2 * count)


def test_equation_6_in_each_group(generator):
    target, aux = torch.randn(2, 3, 5, 4, generator=generator, dtype=torch.float64)
    nmi = torch.rand(3, 10, 10, generator=generator, dtype=torch.float64)
    expected = sum(map(equation_6, target, aux, nmi)) / 3
    loss = contrastive_loss(target, aux, Objective().temperature(nmi))
    assert float(loss) == pytest.approx(expected, rel=1e-6)


def test_equation_6_of_perfect_orthogonal_pairs():
    """Each has one positive at cosine 1, and two negatives of each modality at cosine 0."""
    loss = contrastive_loss(torch.eye(3), 7 * torch.eye(3), torch.tensor(0.5))
    assert float(loss) == pytest.approx(math.log(1 + 4 * math.exp(-2)))


def test_equation_7():
    target, aux = torch.tensor([[1.0, 2], [3, 4]]), torch.tensor([[0.0, 0], [1, 1]])
    decoded = torch.tensor([[2.0, 0], [3, 4]]), torch.tensor([[0.0, -1], [4, 1]])
    printed, pixels = ((1 + 2) + 1 + 0 + 3) / 2, 2
    assert float(reconstruction_loss(decoded, (target, aux))) == printed / pixels


def test_retrieval_counts_neither_a_swap_nor_a_tie():
    target = torch.eye(5)
    assert hits(target, 3 * target[[0, 2, 1, 3, 3]]).tolist() == [True, False, False, False, False]
