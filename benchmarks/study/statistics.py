"""Intervals and paired tests over subjects, and what they say of a claim."""

from collections.abc import Sequence
from enum import StrEnum

import attrs
import numpy as np
from scipy import stats


@attrs.frozen
class Interval:
    """A mean, and the half width of its 95% interval by Student's t."""

    mean: float
    margin: float

    @classmethod
    def of(cls, values: Sequence[float] | np.ndarray) -> "Interval":
        margin = stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / len(values) ** 0.5
        return cls(float(np.mean(values)), float(margin))


class Verdict(StrEnum):
    HOLDS = "holds"
    IN_PART = "holds in part"
    UNDECIDED = "undecided"
    FAILS = "does not hold"
    REVERSED = "reversed"


@attrs.frozen
class Finding:
    """The gain of one arm over another, in percent of the other's mean. Above 0 is better."""

    gain: Interval
    p: float  # of the two-sided paired t-test, against no difference
    verdict: Verdict


def _verdict(gain: Interval, claimed: float) -> Verdict:
    low, high = gain.mean - gain.margin, gain.mean + gain.margin
    if high < claimed:
        return Verdict.REVERSED if high < 0 <= claimed else Verdict.FAILS
    if low > min(claimed, 0):
        return Verdict.HOLDS if gain.mean >= claimed else Verdict.IN_PART
    return Verdict.UNDECIDED


def examine(
    values: Sequence[float], against: Sequence[float], higher_is_better: bool, claimed: float
) -> Finding | None:
    """Test a claimed gain; one below 0 is a loss that is allowed. None if `against` is all 0."""
    if not (reference := abs(np.mean(against))):
        return None
    gains = np.subtract(values, against) * (100 if higher_is_better else -100) / reference
    gain = Interval.of(gains)
    p = stats.ttest_1samp(gains, 0).pvalue if np.ptp(gains) else not gains.any()
    return Finding(gain, float(p), _verdict(gain, claimed))
