import pytest

from mpflow.errors import MpflowError
from mpflow_operators.kspace.masks import sampling_mask

PATTERNS = ["random", "equispaced", "random-2d"]


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("columns", [372, 61])
@pytest.mark.parametrize(("acceleration", "centre"), [(1, 0.08), (4, 0.08), (4, 0.25), (7.5, 0)])
def test_a_mask_meets_its_rate_to_one_line(pattern, columns, acceleration, centre, generator):
    mask = sampling_mask((20, columns), pattern, acceleration, centre, generator)
    assert mask.shape == (20, columns)
    assert abs(mask.float().mean() - 1 / acceleration) <= 0.51 / columns
    assert mask[10, columns // 2 - int(columns * centre) // 2 : columns // 2 + 1].all()
    assert mask.all() == (acceleration == 1)


@pytest.mark.parametrize("pattern", PATTERNS[:2])
def test_a_centre_wider_than_the_rate_allows_is_refused(pattern, generator):
    with pytest.raises(MpflowError, match="centre of 37%"):
        sampling_mask((20, 372), pattern, 4, 0.37, generator)


def test_equispaced_lines_are_evenly_spaced(generator):
    lines = sampling_mask((4, 372), "equispaced", 4, 0.08, generator)[0, :170].nonzero()[:, 0]
    assert lines.diff().max() - lines.diff().min() <= 1
