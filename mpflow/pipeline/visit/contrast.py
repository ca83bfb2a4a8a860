"""Making one contrast of a visit, on the visit's grid."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import torch
from nibabel.affines import apply_affine

from mpflow.errors import MpflowError
from mpflow.pipeline.reconstruct.case import Case, load_case
from mpflow.pipeline.reconstruct.plan import Plan, resolve
from mpflow.pipeline.reconstruct.run import run_case
from mpflow.pipeline.visit.labels import contrast_of_label
from mpflow.pipeline.visit.order import Step
from mpflow.protocols import Progress
from mpflow.recipe import Recipe
from mpflow.scans.resample import carry_mask, resample
from mpflow.scans.types import Grid, Image, Scan, Stacks

_SAME_PLACE_MM = 0.1  # a smaller offset from the reference is not worth the blur of resampling


@attrs.frozen(eq=False)
class Made:
    image: Image
    std: np.ndarray | None
    motions: Mapping[str, np.ndarray]  # of its stacks, by name, as they were refined
    record: dict[str, Any]


def _on_grid(image: Image, grid: Grid, support: np.ndarray | None) -> np.ndarray:
    """Zero beyond the image's field of view, and outside the part of it that was measured."""
    shape, affine = grid
    inside = np.ones(image.data.shape, bool) if support is None else support
    data = resample(image, affine, shape)
    data *= carry_mask(inside, np.linalg.solve(image.affine, affine), shape)
    return data.clip(min=0, out=data) if image.data.min() >= 0 else data


def _moves(motion: np.ndarray, grid: Grid) -> bool:
    """Whether it visibly moves the middle half of the grid, where the brain lies."""
    corners = (np.indices((2, 2, 2)).reshape(3, -1).T + 0.5) * grid[0] / 2
    steps = apply_affine((motion - np.eye(4)) @ grid[1], corners)
    return bool(np.linalg.norm(steps, axis=1).max() > _SAME_PLACE_MM)


def _load(
    scan: Scan, guides: Sequence[Image], recipe: Recipe, device: torch.device
) -> tuple[Case, Plan, Sequence[Image]]:
    """A guide that is refused is dropped, and named in a note."""
    try:
        plan = resolve(recipe, scan, guides)
        return load_case(plan, scan, guides, device), plan, guides
    except MpflowError as error:
        rest = [guide for guide in guides if not str(error).startswith(f"{guide.source}: ")]
        if len(rest) == len(guides):
            raise
        case, plan, used = _load(scan, rest, recipe, device)
        notes = [*case.inferred.get("notes", ()), f"a guide was not used: {error}"]
        return attrs.evolve(case, inferred={**case.inferred, "notes": notes}), plan, used


def make_contrast(
    step: Step,
    guides: Sequence[Image],
    settled: Sequence[str],
    reference: str,
    grid: Grid,
    recipe: Recipe,
    device: torch.device,
    progress: Progress,
) -> Made:
    """The result follows the reference, if that is among its stacks, or else a `settled` guide."""
    contrast, first = contrast_of_label(step.label), step.stacks[0]
    motions = {series.name: series.motion for series in step.stacks}
    record: dict[str, Any] = {"stacks": list(motions), "resampled": step.sharp, "guides": []}
    image, shift = attrs.evolve(first.placed, contrast=contrast), np.eye(4)
    std = support = None
    if not step.sharp:
        images = tuple(attrs.evolve(series.image, contrast=contrast) for series in step.stacks)
        scan = Stacks(images, tuple(motions.values()), grid) if images[1:] else image
        case, plan, guides = _load(scan, guides, recipe, device)
        result = run_case(case, plan, lambda _, done, total: progress(step.label, done, total))
        image, std, support = Image(result.data, result.affine), result.std, case.output.support
        for name, found in zip(motions, case.inferred.get("stacks", ()), strict=False):
            motions[name] = np.array(found["transform"])
        for guide, found in zip(guides, case.inferred.get("guides", ()), strict=True):
            if found["used"] and guide.source in settled and found["same_head"] == "yes":
                shift = np.array(found["transform"])  # a sharp result places it better than a stack
        if reference in motions:  # the stacks were refined against the first, which may be another
            shift = motions[reference] if _moves(motions[reference], grid) else np.eye(4)
        record |= {"guides": [guide.source for guide in guides], "misfit": result.misfit}
        record |= {
            "inferred": case.inferred,
            **{key: result.provenance[key] for key in ("plan", "versions", "sha256")},
        }
    affine, back = shift @ image.affine, np.linalg.inv(shift)
    data = _on_grid(Image(image.data, affine), grid, support)
    spread = None if std is None else _on_grid(Image(std, affine), grid, support)
    made = Image(data, grid[1], step.label, contrast, made_from=tuple(step.edges))
    return Made(made, spread, {name: motion @ back for name, motion in motions.items()}, record)
