"""What is needed to repeat a run."""

import hashlib
from importlib.metadata import version
from typing import Any

import attrs

from mpflow.pipeline.reconstruct.plan import Plan
from mpflow.recipe import SIDECAR_FORMAT, Recipe, to_json
from mpflow.registry import registry


def file_hashes(recipe: Recipe) -> dict[str, str]:
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in recipe.files()}


def provenance(plan: Plan) -> dict[str, Any]:
    """The recipe as it was asked for and as it ran, versions, and hashes of the files it read."""
    kinds = set(map(type, attrs.astuple(plan.recipe, recurse=False)))
    plugins = {entry.distribution for entry in registry().entries if entry.target in kinds}
    return {
        "format": SIDECAR_FORMAT,
        "recipe": to_json(plan.asked),
        "plan": to_json(plan.recipe),
        "versions": {name: version(name) for name in sorted({"mpflow-mri", "torch", *plugins})},
        "sha256": file_hashes(plan.recipe),
    }
