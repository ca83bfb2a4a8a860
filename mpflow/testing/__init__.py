"""Contract checks for plugin authors. Each raises `ContractError`, naming the promise broken."""

from typing import Any

from mpflow.recipe import component
from mpflow.testing.metrics import check_metric
from mpflow.testing.operators import check_operator
from mpflow.testing.priors import check_guidance, check_prior
from mpflow.testing.promises import ContractError
from mpflow.testing.samplers import check_sampler, check_seeder
from mpflow.testing.trainers import check_trainer

__all__ = [
    "ContractError",
    "check",
    "check_guidance",
    "check_metric",
    "check_operator",
    "check_prior",
    "check_sampler",
    "check_seeder",
    "check_trainer",
]

_CHECKS: dict[str, Any] = {
    "operator": check_operator,
    "prior": check_prior,
    "guidance": check_guidance,
    "sampler": check_sampler,
    "seeder": check_seeder,
    "metric": check_metric,
    "trainer": check_trainer,
}


def check(kind: str, name: str, /, **settings: Any) -> None:
    """Find an installed component as a recipe would, and check it with these settings."""
    built = component(kind, {"name": name, **settings})
    _CHECKS[kind](built)
