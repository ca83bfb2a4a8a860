"""Making a visit's contrasts in turn, so that one bad series does not stop the rest."""

from collections.abc import Sequence
from typing import Any

import attrs

from mpflow.errors import MpflowError
from mpflow.pipeline.visit.contrast import Made, make_contrast
from mpflow.pipeline.visit.labels import contrast_of_label
from mpflow.pipeline.visit.order import Step
from mpflow.pipeline.visit.series import Series


def usable(series: Sequence[Series]) -> list[Series]:
    if not (kept := [one for one in series if not one.left_out]):
        causes = "".join(f"\n  {one.name}: {one.left_out}" for one in series)
        raise MpflowError(f"none of the visit's scans can be used:{causes}")
    return kept


def updated(series: Sequence[Series], changed: Sequence[Series]) -> list[Series]:
    by_name = {one.name: one for one in changed}
    return [by_name.get(one.name, one) for one in series]


def _make_one(step: Step, *shared: Any) -> tuple[Made | None, list[Series]]:
    """The contrast and its stacks. One that is refused is left out, and the rest are tried."""
    try:
        done = make_contrast(step, *shared)
    except MpflowError as error:
        refused = [one for one in step.stacks if str(error).startswith(f"{one.name}: ")]
        rest = tuple(one for one in step.stacks if refused and one not in refused)
        made, kept = _make_one(attrs.evolve(step, stacks=rest), *shared) if rest else (None, [])
        return made, [*kept, *(one.leave_out(error) for one in refused or step.stacks)]
    return done, [attrs.evolve(one, motion=done.motions[one.name]) for one in step.stacks]


def make_all(
    steps: Sequence[Step],
    series: list[Series],
    extra: Sequence[Series],
    *shared: Any,
) -> tuple[dict[str, Made], list[Series]]:
    """A contrast that fails is left out with its stacks, and the rest go on."""
    made: dict[str, Made] = {}
    sources = {one.name: one for one in (*usable(series), *extra)}
    for step in steps:
        guides = [
            made[name].image
            if name in made
            else attrs.evolve(
                sources[name].placed, contrast=contrast_of_label(str(sources[name].label))
            )
            for name in step.guides
            if name in made or name in sources
        ]
        done, changed = _make_one(step, guides, list(made), *shared)
        made |= {step.label: done} if done else {}
        series = updated(series, changed)
    if not made:
        usable([one if one.left_out else one.leave_out("it was not needed") for one in series])
    return made, series
