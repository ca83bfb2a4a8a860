"""Digests that tell whether to redo a visit. They go by content, as copying changes dates."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from mpflow.pipeline.reconstruct.plan import with_fitting_parts
from mpflow.recipe import Recipe, component, to_json


def digest(paths: Iterable[Path], *facts: object) -> str:
    whole = hashlib.sha256(json.dumps(facts).encode())
    for path in paths:
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def settings_digest(recipe: Recipe, *flags: object) -> str:
    return digest([], to_json(attrs.evolve(recipe, description="")), *flags)


def weights_that_ran(recipe: Recipe, record: Mapping[str, Any]) -> Iterator[Path]:
    """Each operator of a visit may have weights of its own, or a `when` table that names some."""
    solved = (one["inferred"] for one in record["contrasts"].values() if "inferred" in one)
    for name in sorted({inferred["operator"] for inferred in solved}):
        own = with_fitting_parts(recipe.for_operator(name))
        operator = own.operator or component("operator", {"name": name} | own.operator_settings)
        yield from attrs.evolve(own, operator=operator).files()
