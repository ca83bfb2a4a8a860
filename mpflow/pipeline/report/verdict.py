"""Reasons to doubt a result, from its record alone. Their absence cannot show that it is right.

Each is a clause in lower case, without a full stop.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mpflow.text import why_unused

Record = Mapping[str, Any]

_MISFIT = 1.5  # times the noise; a result that explains its scan stays near 1, or below
_JOINT_MISFIT = 2.5  # stacks that were acquired one by one never agree to within their noise
_NOISE = 0.05  # of bright tissue; clinical scans have 1 to 3%
_IN_CONFLICT = 0.25  # of a stack's voxels; simulated stacks that agree have about 1%
_COVERAGE = 0.8  # of the scan; a guide of the whole head covers nearly all of it
# How a reason begins where a series was never meant to be used, as a localiser is not.
_OTHER_PURPOSE = re.compile(
    r"it (is (an?|another|the|not an?) |shows |holds .* images|was computed|has too few slices)"
    r"|--contrast"
)


def misfit_limit(inferred: Record) -> float:
    return _JOINT_MISFIT if "stacks" in inferred else _MISFIT


def guides_of(inferred: Record) -> list[Record]:
    """What was found of each guide. Sidecars of format 1 hold only one, under another key."""
    return inferred.get("guides") or [inferred[key] for key in ("registration",) if key in inferred]


def _flaws(found: Record, name: str) -> Iterator[str]:
    if "passes" in found or "banding" in found:
        yield f"the interleaved passes of {name} differed, which was corrected"
    if count := len(found.get("blank_slices", ())):
        slices = "a blank slice" if count == 1 else f"{count} blank slices"
        yield f"{name} has {slices}, where nothing was measured"
    if (share := found.get("in_conflict", 0)) > _IN_CONFLICT:
        yield f"{name} contradicts the other stacks in {share:.0%} of its voxels"


def _of_scan(record: Record, names: Sequence[str] = ()) -> Iterator[str]:
    inferred, misfit = record["inferred"], record["misfit"]
    stacks = inferred.get("stacks", ())
    if misfit > misfit_limit(inferred):
        scan = "its stacks" if stacks else "the scan"
        cause = ", so they may differ in contrast or position" if stacks else ""
        yield f"the result departs from {scan} by {misfit:.1f} times the noise{cause}"
    if (noise := inferred["noise"] / inferred["scale"]) > _NOISE:
        yield f"the scan's noise is {noise:.0%} of bright tissue"
    yield from _flaws(inferred, names[0] if names else "the scan")
    for index, stack in enumerate(stacks):
        yield from _flaws(stack, names[index] if names else f"stack {index + 1}")


def _of_guide(record: Record, found: Record, name: str) -> Iterator[str]:
    if not found.get("used", True):
        return
    if found["covered"] < _COVERAGE:
        yield f"{name} covers only {found['covered']:.0%} of the scan"
    registered = (record.get("plan") or record.get("recipe") or {}).get("register", True)
    if registered and found["same_head"] != "yes":
        yield f"{name} could not be confirmed to be of the same head"


def warnings_of(record: Record) -> list[str]:
    """For the sidecar of a reconstruction."""
    found, guides = list(_of_scan(record)), guides_of(record["inferred"])
    for number, guide in enumerate(guides, 1):
        name = f"guide {number}" if guides[1:] else "the guide"
        found += _of_guide(record, guide, name)
        if not guide.get("used", True):
            found.append(f"{name} was not used, as {why_unused(guide)}")
    return [*found, *record["inferred"].get("notes", ())]


def _of_contrast(contrast: Record) -> Iterator[str]:
    """A visit tries several guides by itself, so one that is passed over is no reason for doubt."""
    yield from _of_scan(contrast, contrast["stacks"])
    guides = guides_of(contrast["inferred"])
    for name, guide in zip(contrast["guides"], guides, strict=True):
        yield from _of_guide(contrast, guide, f"its guide {name}")
    if not contrast["stacks"][1:] and not any(guide["used"] for guide in guides):
        yield "it was made from one stack, and no other scan of the visit could guide it"
    yield from contrast["inferred"].get("notes", ())


def visit_warnings(record: Record) -> list[str]:
    """For the record of a visit. Those about one contrast begin with its name."""
    found = [
        f"{series['name']} was left out: {series['left_out']}"
        for series in record["inputs"]
        if series["left_out"]
        and series["contrast"]
        and (series["voxel_mm"] or not _OTHER_PURPOSE.match(series["left_out"]))
    ]
    notes = {series["name"]: series.get("notes", ()) for series in record["inputs"]}
    for label, contrast in record["contrasts"].items():
        solved = "inferred" in contrast  # not where it was only resampled, nor in a dry run
        own = _of_contrast(contrast) if solved else notes[contrast["stacks"][0]]
        found += [f"{label}: {warning}" for warning in own]
    return found


def uncorrected_flaws(record: Record, found_now: Record) -> list[str]:
    """Where the scan, read again, shows flaws that the release which made the result missed."""
    flaws = {"passes": "interleaved passes that differ", "blank_slices": "blank slices"}
    return [
        f"the scan has {flaw}, which this result was not corrected for; reconstruct it again"
        for key, flaw in flaws.items()
        if key in found_now and key not in record["inferred"]
    ]
