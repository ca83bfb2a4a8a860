"""Choosing metrics, and what they are to look at."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpflow.errors import MpflowError, unknown
from mpflow.protocols import Comparison, ForwardOperator, Metric, complete
from mpflow.recipe import Recipe, Settings, Table, component, parse_setting, to_table
from mpflow.registry import registry
from mpflow.scans.types import Shape

_HEAD = 0.1  # of bright tissue; it defines the scored region, so the manual's figures depend on it


def _known_metrics() -> list[str]:
    return [entry.name for entry in registry().of_kind("metric")]


def choose_metrics(
    names: Iterable[str], given: Mapping[str, bool], settings: Settings
) -> tuple[dict[str, Metric], list[Table]]:
    """The metrics that are named, changed or called for by a `given` input, and other settings."""
    known = [entry.target for entry in registry().entries if entry.kind == "metric"]
    automatic = (metric for metric in known if given.get(complete(Metric, metric).automatic))
    names = [*(registry().name_of("metric", metric) for metric in automatic), *names]
    tables: dict[str, Table] = {name: {} for name in names}
    rest = []
    for change in [settings] if isinstance(settings, Mapping) else map(parse_setting, settings):
        for key, value in change.items():
            if key not in tables and key not in _known_metrics():
                if not given["operator"]:
                    error = unknown("metric", key, _known_metrics())
                    raise MpflowError(f"{error} (a recipe's setting needs --recipe)")
                rest.append({key: value})
            elif isinstance(value, Mapping):
                tables[key] = tables.get(key, {}) | dict(value)
            else:
                raise MpflowError(f"a metric's setting is written {key}.KEY=VALUE")
    if "none" in tables:
        raise unknown("metric", "none", _known_metrics())
    return {n: component("metric", table | {"name": n}) for n, table in tables.items()}, rest


def scan_operator(recipe: Recipe, shape: Shape) -> tuple[ForwardOperator, dict[str, Any]]:
    """The operator that `simulate` builds from the same recipe and seed, and its description."""
    if recipe.operator is None:
        raise MpflowError("the recipe has no operator; name the one that the scan was made with")
    operator = recipe.operator.build(shape, torch.Generator().manual_seed(recipe.seed))
    return operator, {"operator": to_table(recipe)["operator"], "seed": recipe.seed}


def head_region(truth: np.ndarray, scale: float) -> Tensor:
    """Tissue and what it encloses in each slice. Empty background would flatter every metric."""
    from scipy import ndimage

    in_plane = ndimage.generate_binary_structure(2, 1)[..., None]
    return torch.from_numpy(ndimage.binary_fill_holes(np.abs(truth) > _HEAD * scale, in_plane))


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
