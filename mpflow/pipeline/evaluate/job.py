"""Scoring results against their truth."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import torch

from mpflow.errors import MpflowError
from mpflow.pipeline.evaluate.evaluation import Evaluation, check_table_name
from mpflow.pipeline.evaluate.metrics import choose_metrics, head_region, scan_operator, score
from mpflow.pipeline.evaluate.truth_grid import Grid
from mpflow.pipeline.failures import explaining_failures
from mpflow.protocols import Comparison, Metric, Progress, complete, overrides, silent
from mpflow.recipe import Recipe, RecipeSource, Settings, load_recipe
from mpflow.scans.atomic import atomic, check_outputs
from mpflow.scans.intensity import intensity_scale
from mpflow.scans.read import Source, read_image
from mpflow.scans.write import write_image


def _listed(items: Any) -> list[Any]:
    return list(items) if isinstance(items, list | tuple) else [items]


def _name(source: Source, otherwise: str) -> str:
    return str(source) if isinstance(source, str | Path) else otherwise


def _map_paths(folder: Path, results: list[str], metrics: list[str]) -> list[dict[str, Path]]:
    stems = [Path(Path(name).name.removesuffix(".gz")).stem for name in results]
    if len({stem.casefold() for stem in stems}) < len(stems):
        stems = [f"{number}-{stem}" for number, stem in enumerate(stems, 1)]
    return [{name: folder / f"{stem}_{name}.nii.gz" for name in metrics} for stem in stems]


def _has_map(metric: Metric) -> bool:
    return overrides(complete(Metric, metric), Metric.score_and_map)


def _settings_files(recipe: Recipe | None, metrics: Iterable[Metric]) -> Iterator[object]:
    yield from recipe.files() if recipe else ()
    for metric in (complete(Metric, metric) for metric in metrics):
        yield from (*metric.files(), metric.backbone and Path(metric.backbone, "config.json"))


def _reference(grid: Grid, mask: Source | None, whole: bool, peak: float | None) -> Comparison:
    """The truth compared with itself: all that the results have in common."""
    truth = grid.truth
    if not (scale := intensity_scale(truth.data)) > 0:
        raise MpflowError(f"{truth.source}: it holds no signal")
    if peak is not None and not 0 < peak < np.inf:
        raise MpflowError(f"the peak must be a positive number, not {peak}")
    if mask is None:
        region = torch.ones(truth.data.shape).bool() if whole else head_region(truth.data, scale)
    elif whole:
        raise MpflowError("give either a mask or --whole, not both")
    elif not (region := grid.read_labels(mask) != 0).any():
        raise MpflowError(f"{_name(mask, 'mask')}: the mask is empty")
    values = grid.read(truth)
    return Comparison(values, values, region, peak or scale)


@explaining_failures
def evaluate(
    truth: Source,
    results: Source | Sequence[Source],
    output: str | Path | Sequence[str | Path] = (),
    *,
    metrics: str | Sequence[str] = (),
    mask: Source | None = None,
    whole: bool = False,
    peak: float | None = None,
    truth_labels: Source | None = None,
    labels: Source | Sequence[Source] = (),
    recipe: RecipeSource | None = None,
    settings: Settings = (),
    maps: str | Path | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Score each result against the truth, and write any `output` tables (.csv or .json).

    PSNR and SSIM are always given, Dice with labels, the measurement loss with a `recipe`, and
    whatever `metrics` names. `settings` change a metric (`shafe.backbone=...`) or the recipe.
    """
    sources, label_maps, tables = _listed(results), _listed(labels), [*map(Path, _listed(output))]
    if not sources:
        raise MpflowError("name at least one result after the truth")
    if len(label_maps) != (0 if truth_labels is None else len(sources)):
        raise MpflowError("Dice takes --truth-labels, and --labels once for each result")
    given = {"always": True, "operator": recipe is not None, "labels": bool(label_maps)}
    chosen, rest = choose_metrics(_listed(metrics), given, settings)
    loaded = None if recipe is None else reduce(load_recipe, rest, load_recipe(recipe))
    names = [_name(source, f"result {number}") for number, source in enumerate(sources, 1)]
    mapped = [n for n, m in chosen.items() if maps is not None and _has_map(m)]
    map_paths = _map_paths(Path(maps or ""), names, mapped)
    outputs = list(dict.fromkeys([*tables, *(p for paths in map_paths for p in paths.values())]))
    for table in tables:
        check_table_name(table)
    images = [truth, *sources, mask, truth_labels, *label_maps]
    check_outputs(outputs, [*images, recipe, *_settings_files(loaded, chosen.values())])

    image = read_image(truth)
    grid = Grid(image)
    operator, conditions = scan_operator(loaded, image.data.shape) if loaded else (None, {})
    conditions["region"] = "all" if whole else "head" if mask is None else _name(mask, "mask")
    shared = attrs.evolve(_reference(grid, mask, whole, peak), operator=operator)
    if truth_labels is not None:
        shared = attrs.evolve(shared, truth_labels=grid.read_labels(truth_labels))
        conditions["truth_labels"] = _name(truth_labels, "labels")
    for later in [*sources[1:], *label_maps[1:]]:  # refused now, not after minutes of scoring
        grid.read(later)
    scores = []
    with atomic(*outputs) as scratch:
        drafts = dict(zip(outputs, scratch, strict=True))
        for index, source in enumerate(sources):
            progress("scoring", index, len(sources))
            found = grid.read_labels(label_maps[index]) if label_maps else None
            comparison = attrs.evolve(shared, result=grid.read(source), result_labels=found)
            figures, pictures = score(comparison, chosen, mapped)
            scores.append(figures)
            for name, picture in pictures.items():
                draft = drafts[map_paths[index][name]]
                write_image(draft, picture.numpy(), image.affine, image.forms)
        scope = shared.peak, int(shared.region.sum()), conditions
        evaluation = Evaluation(_name(truth, "truth"), names, scores, chosen, *scope)
        for table in tables:
            evaluation.write(drafts[table])
    return evaluation
