"""A saved reconstruction, read back and held against the files that it is said to come from."""

import json
from pathlib import Path

import attrs
import numpy as np
import torch

from mpflow.errors import MpflowError
from mpflow.pipeline.reconstruct.case import Case, load_case
from mpflow.pipeline.reconstruct.files import earlier_companions, sidecar_path, std_path
from mpflow.pipeline.reconstruct.inputs import Sources, listed, read_inputs
from mpflow.pipeline.reconstruct.plan import resolve
from mpflow.pipeline.reconstruct.provenance import file_hashes
from mpflow.pipeline.report.fit import Fit, fit_of
from mpflow.pipeline.report.page import page_of
from mpflow.pipeline.report.subject import Subject
from mpflow.pipeline.report.verdict import Record, guides_of, uncorrected_flaws
from mpflow.protocols import Progress
from mpflow.recipe import SIDECAR_FORMAT, load_recipe
from mpflow.scans.read import read_image
from mpflow.scans.types import Image, KSpace, Scan
from mpflow.solver.operators import NOISE_FLOOR

# The share of the scan that a stored image may leave unexplained, beyond its stored misfit. On
# training heads, the right image left under 0.02, and that of another head or contrast over 0.2.
_UNEXPLAINED = 0.07
_UNEXPLAINED_EARLIER = 0.12  # an earlier release may have chosen another slice profile
_UNEXPLAINED_FLAWED = 0.3  # or missed a flaw; passes that lay 2 mm apart left 0.17
_IN_ORDER = "or the files are not all given, in the order of that run"
_SAME_MM = 0.05  # headers are stored in single precision
# Registration repeats itself to within these; twice as much is allowed for an earlier release.
_SAME_GUIDE = {"shift_mm": 1.0, "turn_degrees": 1.0, "covered": 0.1, "match": 0.04}


def _is_earlier(record: Record) -> bool:
    return record.get("format", 1) < SIDECAR_FORMAT


def _explains(fit: Fit, record: Record, found_now: Record) -> bool:
    noise = max(record["inferred"]["noise"], NOISE_FLOOR * record["inferred"]["scale"])
    share = _UNEXPLAINED
    if _is_earlier(record):
        flawed = uncorrected_flaws(record, found_now)
        share = _UNEXPLAINED_FLAWED if flawed else _UNEXPLAINED_EARLIER
    return bool(fit.error <= np.hypot(1.25 * record["misfit"] * noise, share * fit.signal))


def _same_guide(then: Record, now: Record, record: Record) -> bool:
    slack = 2 if _is_earlier(record) else 1
    return all(
        abs(then[key] - now[key]) <= slack * limit
        for key, limit in _SAME_GUIDE.items()
        if key in then and key in now
    )


def _check_guide_count(result: Path, made_with: int, given: int) -> None:
    if made_with != given:
        guides = {0: "without a guide", 1: "with a guide"}.get(
            made_with, f"with {made_with} guides"
        )
        remedy = "pass each with --aux" if made_with else "leave out --aux"
        raise MpflowError(f"{result}: it was made {guides}; {remedy}")


def _checked_fit(
    result: Path, stored: Image, record: Record, scan: Scan, guides: list[Image], case: Case
) -> Fit:
    """Refuses files that the stored image was not made from."""
    inferred = record["inferred"]
    names = " and ".join(image.source for image in getattr(scan, "images", [scan]))
    moved = not isinstance(scan, KSpace) and scan.positioned
    moved = moved and not np.allclose(stored.affine, case.output.affine, atol=_SAME_MM)
    stacks = [len(found.get("stacks", ())) for found in (inferred, case.inferred)]
    if moved or stored.data.shape != case.output.shape or stacks[0] != stacks[1]:
        raise MpflowError(f"{result}: it was not made from {names}, {_IN_ORDER}")
    if not _explains(fit := fit_of(stored.data, case), record, case.inferred):
        raise MpflowError(f"{result}: it was not made from {names}, which it does not explain")
    for guide, then, now in zip(guides, guides_of(inferred), guides_of(case.inferred), strict=True):
        if not _same_guide(then, now, record):
            raise MpflowError(f"{result}: it was not made from {guide.source}, {_IN_ORDER}")

    return fit


def result_page(
    result: Path, scans: Sources, aux: Sources | None, device: torch.device, progress: Progress
) -> str:
    stored, recipe = read_image(result), load_recipe(sidecar := sidecar_path(result))
    record = json.loads(sidecar.read_bytes())
    if not {"inferred", "misfit", "sha256"} <= record.keys():
        raise MpflowError(f"{sidecar}: it is not the sidecar of a reconstruction")
    inferred = record["inferred"]
    contrasts = inferred["contrast"], inferred.get("aux_contrast")
    _check_guide_count(result, len(guides_of(inferred)), len(listed(aux)))
    scan, guides = read_inputs(scans, aux, recipe, inferred["contrast"])
    # The scan's model does not depend on the networks, whose weights may be gone by now.
    bare = attrs.evolve(
        recipe.for_operator(inferred["operator"]), prior=None, guidance=None, when={}
    )
    case = load_case(resolve(bare, scan, guides, *contrasts), scan, guides, device)

    fit = _checked_fit(result, stored, record, scan, guides, case)
    drawn = std_path(result) in earlier_companions(result) and std_path(result).exists()
    std = read_image(std_path(result)).data if drawn else None
    subject = Subject(stored.data, std, record, scan, guides, case, fit)
    try:
        plan = resolve(recipe, scan, guides, *contrasts)
        file_hashes(plan.recipe)
    except (MpflowError, OSError):
        return page_of(subject, None, progress)
    return page_of(subject, plan, progress)
