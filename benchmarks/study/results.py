"""What a run has measured."""

from collections.abc import Iterator

import attrs

from benchmarks.study.cells import Figures
from benchmarks.study.plan import Claim, Plan
from benchmarks.study.statistics import Finding, examine


@attrs.frozen
class Results:
    """`figures[task, arm]` has an entry for every subject, in one order, or is absent."""

    plan: Plan
    subjects: list[str]
    slices: int
    figures: dict[tuple[str, str], list[Figures]]
    ceiling: list[float]  # each subject's Dice on the true image
    titles: dict[str, str]  # of the arms
    weights: dict[str, str]  # the hash of each file that an arm uses

    def arms(self, task: str) -> list[str]:
        return [arm.name for arm in self.plan.arms if (task, arm.name) in self.figures]

    def values(self, task: str, arm: str, metric: str) -> list[float]:
        return [figures[metric] for figures in self.figures[task, arm]]

    def findings(self, claim: Claim) -> Iterator[tuple[str, str, Finding | None]]:
        """By metric and task, wherever both arms have run."""
        for metric, claimed in claim.gains.items():
            higher = self.plan.metrics[metric].higher_is_better
            for task in self.plan.tasks_of(claim):
                if {claim.arm, claim.against} <= set(self.arms(task)):
                    one, other = (self.values(task, a, metric) for a in (claim.arm, claim.against))
                    yield metric, task, examine(one, other, higher, claimed)
