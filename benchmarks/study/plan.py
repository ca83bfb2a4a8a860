"""The study's design, read from TOML."""

import tomllib
from pathlib import Path
from typing import Any

import attrs
import cattrs

from mpflow.errors import MpflowError, unknown
from mpflow.pipeline.evaluate.evaluation import heading
from mpflow.protocols import Metric
from mpflow.recipe import Recipe, component, load_recipe
from mpflow.training.loop import Schedule


@attrs.frozen
class Arm:
    """A method, on some tasks or on all."""

    name: str
    tasks: list[str] | None = None


@attrs.frozen
class Measure:
    """A registered metric, as the tables show it."""

    title: str
    higher_is_better: bool = False
    settings: dict[str, Any] = attrs.field(factory=dict)


@attrs.frozen
class Claim:
    """`arm` is better than `against` by at least these gains, in percent by metric."""

    title: str
    arm: str
    against: str
    gains: dict[str, float]
    tasks: list[str] | None = None
    group: str = "The paper's claims"


@attrs.frozen
class Plan:
    """See plan.toml."""

    folder: Path
    format: int = attrs.field(validator=attrs.validators.in_([1]))
    contrast: str
    aux_contrast: str
    noise: float
    arms: list[Arm]
    tasks: dict[str, str]
    segmenter: Schedule
    metrics: dict[str, Measure]
    claims: list[Claim]

    def recipe(self, arm: str) -> Recipe:
        return load_recipe(self.folder / "arms" / f"{arm}.toml")

    def metric(self, name: str) -> Metric:
        return component("metric", {"name": name, **self.metrics[name].settings})

    def heading(self, metric: str) -> str:
        return heading(self.metrics[metric].title, self.metric(metric))

    def tasks_of(self, part: Arm | Claim) -> list[str]:
        return list(part.tasks or self.tasks)


def check_names(what: str, names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown(what, name, known)


def load_plan(path: Path) -> Plan:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8")) | {"folder": path.parent}
        plan = cattrs.Converter(forbid_extra_keys=True).structure(table, Plan)
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise MpflowError(f"{path}: cannot be read: {error}") from error
    except cattrs.BaseValidationError as error:
        raise MpflowError(f"{path}: {'; '.join(cattrs.transform_error(error))}") from error
    for arm in plan.arms:
        check_names("task", plan.tasks_of(arm), list(plan.tasks))
    for claim in plan.claims:
        check_names("task", plan.tasks_of(claim), list(plan.tasks))
        check_names("arm", [claim.arm, claim.against], [arm.name for arm in plan.arms])
        check_names("metric", list(claim.gains), list(plan.metrics))
    return plan
