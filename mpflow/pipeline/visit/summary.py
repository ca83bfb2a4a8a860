"""A visit's record in plain words."""

from collections.abc import Iterator, Mapping
from math import hypot
from typing import Any

from mpflow.text import sizes_text


def guides_used(contrast: Mapping[str, Any]) -> list[str]:
    """In a dry run, those that would be tried."""
    found = contrast.get("inferred", {}).get("guides")
    return [name for at, name in enumerate(contrast["guides"]) if not found or found[at]["used"]]


def how_made(contrast: Mapping[str, Any]) -> str:
    """What a contrast was made from and guided by or, in a dry run, would be."""
    stacks = " and ".join(
        filter(None, [", ".join(contrast["stacks"][:-1]), contrast["stacks"][-1]])
    )
    if contrast["resampled"]:
        return f"{stacks} is sharp already, so it is only resampled."
    used = guides_used(contrast)
    joint = " and " if "inferred" in contrast else " or "
    guided = f"guided by {joint.join(used)}" if used else "with no guide, as none would sharpen it"
    return f"from {stacks}, {guided}."


def summary_lines(record: Mapping[str, Any]) -> Iterator[str]:
    size = " × ".join(map(str, record["grid"]["shape"]))
    voxel = sizes_text([hypot(*(row[0] for row in record["grid"]["affine"]))])
    yield f"Grid: {size} voxels of {voxel} mm, in the position of {record['reference']}."
    for label, contrast in record["contrasts"].items():
        yield f"{label}: {how_made(contrast)}"
        for note in contrast.get("inferred", {}).get("notes", ()):
            yield f"  Note: {note}."
    used = {name for c in record["contrasts"].values() for name in (*c["stacks"], *c["guides"])}
    for series in record["inputs"]:
        if series["left_out"]:
            yield f"Left out {series['name']}: {series['left_out']}."
        elif series["name"] not in used:
            yield f"Not needed: {series['name']}, as there is a sharp {series['contrast']}."
