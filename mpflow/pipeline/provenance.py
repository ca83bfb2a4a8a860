"""What is needed to repeat a run."""

import hashlib
import json
from importlib.metadata import version
from typing import Any

import attrs

from mpflow.recipe import Recipe, to_table
from mpflow.registry import class_name, registry

FORMAT = 1


def provenance(recipe: Recipe, inferred_operator: str | None = None) -> dict[str, Any]:
    """The recipe, versions, and the hash of each file that a component lists in `files()`."""
    parts = list(attrs.astuple(recipe, recurse=False))
    if recipe.operator is None and inferred_operator is not None:
        parts.append(registry().find("operator", inferred_operator)())
    files = [path for part in parts if hasattr(part, "files") for path in part.files()]
    plugins = {e.distribution for e in registry().entries if e.target in map(type, parts)}
    # A component made in Python has no table, so it is known by its class.
    table = json.dumps(to_table(recipe), default=lambda part: {"name": class_name(type(part))})
    return {
        "format": FORMAT,
        "recipe": json.loads(table),
        "versions": {name: version(name) for name in sorted({"mpflow-mri", "torch", *plugins})},
        "sha256": {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files},
    }
