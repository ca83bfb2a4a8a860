"""The volumes that the page of one reconstruction shows."""

from collections.abc import Iterator

import attrs
import numpy as np

from mpflow.pipeline.reconstruct.plan import Plan, choose_recipe
from mpflow.pipeline.reconstruct.run import run_case
from mpflow.pipeline.report.panels import Panel, placed, tissue_limits
from mpflow.pipeline.report.subject import Subject, name_of
from mpflow.protocols import Progress

_DRAWS = 4
_CHANGE, _SPREAD = 25, 15  # percent of bright tissue, at the ends of the colour bars
_RESIDUAL = 4  # times the noise, likewise


def _in_grey(subject: Subject, title: str, legend: str, volume: np.ndarray) -> Panel:
    return Panel(title, legend, subject.on_grid(volume), tissue_limits(subject.inferred))


def _measurements(subject: Subject) -> list[Panel]:
    stacks = [
        Panel(
            f"Stack: {name_of(image)}",
            "As it was measured, moved onto the result. Dark blue lies outside it.",
            placed(image, found["transform"]),
            tissue_limits(subject.inferred, found),
        )
        for image, found in subject.found_of_stacks
    ]
    legend = "The scan, interpolated or zero-filled, and with any flaws corrected."
    return stacks or [_in_grey(subject, "Measurement", legend, subject.fit.scan)]


def _guides(subject: Subject, measurement: Panel) -> Iterator[Panel]:
    for number, (guide, found) in enumerate(subject.found_of_guides, 1):
        if not (guide.positioned and subject.scan.positioned):  # it was taken voxel for voxel
            guide = attrs.evolve(guide, affine=subject.case.output.affine)
        title, image = f"Guide: {name_of(guide)}", placed(guide, found["transform"])
        if not found.get("used", True):
            yield Panel(title, "This guide was not used.", image)
            continue
        yield (panel := Panel(title, "Moved onto the scan. Dark blue lies outside it.", image))
        yield attrs.evolve(
            measurement,
            title="Registration" + f" of guide {number}" * (len(subject.guides) > 1),
            legend="The guide's edges, in orange, should follow the anatomy of the scan.",
            outline=panel,
        )


def _without_guides(subject: Subject, plan: Plan, progress: Progress) -> list[Panel]:
    bare = attrs.evolve(subject.case, problem=attrs.evolve(subject.case.problem, guides=()))
    once = attrs.evolve(plan, recipe=attrs.evolve(plan.recipe, samples=1))
    unguided = run_case(bare, once, progress).data
    change = subject.on_grid((subject.data - unguided) * (100 / subject.inferred["scale"]))
    legend = (
        "Result minus unguided, as a share of bright tissue. Thin lines are sharpening; check a "
        "filled patch against the scan."
    )
    return [
        _in_grey(subject, "Unguided", "The same method with no guide.", unguided),
        Panel("What the guide changed", legend, change, (-_CHANGE, _CHANGE), "RdBu_r", "%"),
    ]


def _residual(subject: Subject) -> Panel:
    legend = (
        "The result, measured again, minus the scan. Anatomy here is signal that the result does "
        "not explain."
    )
    image, limits = subject.on_grid(subject.fit.residual), (-_RESIDUAL, _RESIDUAL)
    return Panel("Residual", legend, image, limits, "RdBu_r", " × noise")


def _uncertainty(subject: Subject, plan: Plan | None, progress: Progress) -> list[Panel]:
    std, draws = subject.std, subject.record["recipe"]["samples"]
    if std is None and plan is not None:
        recipe = choose_recipe(None, (), plan.recipe.seed, _DRAWS).for_operator(plan.operator_name)
        std, draws = run_case(subject.case, attrs.evolve(plan, recipe=recipe), progress).std, _DRAWS
    if std is None:
        return []
    legend = (
        f"The standard deviation of {draws} posterior draws, as a share of bright tissue. Bright "
        "detail is not settled by the scans."
    )
    image = subject.on_grid(std * (100 / subject.inferred["scale"]))
    return [Panel("Uncertainty", legend, image, (0, _SPREAD), "magma", "%")]


def gather(subject: Subject, plan: Plan | None, progress: Progress) -> list[Panel]:
    """The result comes first. With no plan, the panels that need solving are left out."""
    measurements = _measurements(subject)
    return [
        _in_grey(subject, "Result", "The image that mpflow made.", subject.data),
        *measurements,
        *_guides(subject, measurements[0]),
        *(_without_guides(subject, plan, progress) if plan and subject.used_guides else ()),
        _residual(subject),
        *_uncertainty(subject, plan, progress),
    ]
