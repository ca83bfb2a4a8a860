"""Intervals, tests and verdicts."""

import numpy as np
import pytest

from benchmarks.study.statistics import Verdict, examine

RIVAL = np.array([8.0, 9, 10, 11, 12])
SCATTER = np.array([-0.1, 0.1, 0, 0.1, -0.1])  # 1% of the rival's mean: ± 1.24% over five


def test_students_sleep_data():
    """Student 1908. R's paired t.test gives 1.58, from 0.7001 to 2.4599, and p = 0.002833."""
    first = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]  # its mean is 0.75
    second = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]
    finding = examine(second, first, higher_is_better=True, claimed=0)
    hours = np.array([finding.gain.mean, finding.gain.margin]) * 0.75 / 100
    assert hours == pytest.approx([1.58, 2.4599 - 1.58], abs=1e-4)
    assert finding.p == pytest.approx(0.002833, abs=1e-6)


@pytest.mark.parametrize("higher_is_better", [True, False])
@pytest.mark.parametrize(
    ("gain", "claimed", "verdict"),
    [
        (30, 27, Verdict.HOLDS),
        (26, 27, Verdict.IN_PART),
        (5, 27, Verdict.FAILS),
        (1, 0.5, Verdict.UNDECIDED),
        (-1, 27, Verdict.FAILS),
        (-5, 0, Verdict.REVERSED),
        (-5, -14, Verdict.HOLDS),
        (-13.5, -14, Verdict.UNDECIDED),
        (-20, -14, Verdict.FAILS),
    ],
)
def test_verdicts(gain, claimed, verdict, higher_is_better):
    values = RIVAL + SCATTER + (gain if higher_is_better else -gain) / 10
    finding = examine(values, RIVAL, higher_is_better, claimed)
    assert (finding.gain.mean, finding.verdict) == (pytest.approx(gain), verdict)


def test_equal_arms_show_nothing_and_a_rival_at_zero_has_no_percentage():
    same = examine(RIVAL, RIVAL, True, 0)
    assert (same.p, same.verdict) == (1, Verdict.UNDECIDED)
    assert examine(RIVAL, 0 * RIVAL, True, 0) is None
