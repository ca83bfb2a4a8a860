"""Choosing metrics, and what they are to look at."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpflow.errors import MpflowError, unknown
from mpflow.protocols import Comparison, ForwardOperator, Metric, complete, overrides
from mpflow.recipe import (
    RecipeSource,
    Settings,
    Table,
    component,
    load_recipe,
    parse_setting,
    to_table,
)
from mpflow.registry import registry

_TISSUE = 0.1  # of bright tissue


def _known_metrics() -> list[str]:
    return [entry.name for entry in registry().of_kind("metric")]


def automatic_metrics(given: Mapping[str, bool]) -> list[str]:
    """The metrics that ask to be reported whenever such an input is given."""
    metrics = (entry for entry in registry().entries if entry.kind == "metric")
    wanted = (e.target for e in metrics if given.get(complete(Metric, e.target).automatic))
    return [registry().name_of("metric", settings) for settings in wanted]


def has_map(metric: Metric) -> bool:
    return overrides(complete(Metric, metric), Metric.score_and_map)


def choose_metrics(
    names: Iterable[str], settings: Settings
) -> tuple[dict[str, Metric], list[Table]]:
    """The named metrics and those that `settings` change; then the settings that are left."""
    tables: dict[str, Table] = {name: {} for name in names}
    rest = []
    for change in [settings] if isinstance(settings, Mapping) else map(parse_setting, settings):
        for key, value in change.items():
            if key not in tables and key not in _known_metrics():
                rest.append({key: value})
            elif isinstance(value, Mapping):
                tables[key] = tables.get(key, {}) | dict(value)
            else:
                raise MpflowError(f"a metric's setting is written {key}.KEY=VALUE")
    if "none" in tables:
        raise unknown("metric", "none", _known_metrics())
    return {n: component("metric", table | {"name": n}) for n, table in tables.items()}, rest


def scan_operator(
    recipe: RecipeSource | None, changes: list[Table], shape: tuple[int, ...]
) -> tuple[ForwardOperator | None, dict[str, Any]]:
    """The operator that `simulate` builds from the same recipe and seed, and its description."""
    if recipe is None:
        for key in (key for change in changes for key in change):
            error = unknown("metric", key, _known_metrics())
            raise MpflowError(f"{error} (a recipe's setting needs --recipe)")
        return None, {}
    chosen = load_recipe(recipe)
    for change in changes:
        chosen = load_recipe(chosen, change)
    if chosen.operator is None:
        raise MpflowError("the recipe has no operator; name the one that the scan was made with")
    operator = chosen.operator.build(shape, torch.Generator().manual_seed(chosen.seed))  # type: ignore[arg-type]
    return operator, {"operator": to_table(chosen)["operator"], "seed": chosen.seed}


def head_region(truth: np.ndarray, scale: float) -> Tensor:
    """Tissue and what it encloses in each slice. Empty background would flatter every metric."""
    from scipy import ndimage

    in_plane = ndimage.generate_binary_structure(2, 1)[..., None]
    return torch.from_numpy(ndimage.binary_fill_holes(np.abs(truth) > _TISSUE * scale, in_plane))


def score(
    comparison: Comparison, metrics: Mapping[str, Metric], mapped: Collection[str] = ()
) -> tuple[dict[str, float], dict[str, Tensor]]:
    """Every metric's figure, and the maps of the `mapped` ones, which offer `score_and_map`."""
    figures, maps = {}, {}
    for name, metric in metrics.items():
        try:
            if name in mapped:
                figure, maps[name] = complete(Metric, metric).score_and_map(comparison)
            else:
                figure = metric.score(comparison)
        except MpflowError as error:
            raise MpflowError(f"metric {name}: {error}") from error
        figures[name] = float(figure)
    return figures, maps
