"""Contract checks for plugin authors. Each raises `ContractError`, naming the promise broken."""

from typing import Any

from mpflow.recipe import component
from mpflow.testing.metrics import check_metric
from mpflow.testing.operators import check_operator
from mpflow.testing.priors import check_guidance, check_prior
from mpflow.testing.promises import ContractError, Device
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


def check(kind: str, name: str, /, *, device: Device = "cpu", **settings: Any) -> None:
    """Find an installed component as a recipe would, and check it with these settings."""
    built = component(kind, {"name": name, **settings})
    globals()[f"check_{kind}"](built, device=device)
