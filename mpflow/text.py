"""Findings in words, for the terminal and for pages."""

from collections.abc import Iterable, Mapping
from typing import Any


def sizes_text(sizes: Iterable[float]) -> str:
    return " × ".join(f"{size:.3g}" for size in sizes)


def describe(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key.replace('_', ' ')} {describe(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(describe, value))}]"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def operator_sentence(name: str, findings: Mapping[str, Any]) -> str:
    """For an operator that does not put its findings into words itself."""
    return f"measured by the operator '{name}'" + (
        f", with {describe(findings)}" if findings else ""
    )


def scan_sentence(inferred: Mapping[str, Any]) -> str:
    """What was read from a scan."""
    what = inferred.get("summary") or operator_sentence(inferred["operator"], {})
    contrast, noise = inferred["contrast"], inferred["noise"] / inferred["scale"]
    return f"{what}. Its contrast is {contrast}, and its noise {noise:.1%} of bright tissue."


def why_unused(guide: Mapping[str, Any]) -> str:
    sharper = guide["added_sharpness"]
    return "another adds more" if sharper else "it is nowhere sharper than the scan"


def guide_sentence(found: Mapping[str, Any]) -> str:
    """What registration found."""
    head = "same head" if found["same_head"] == "yes" else "not confirmed to be the same head"
    moved = f"moved {found['shift_mm']:.1f} mm and {found['turn_degrees']:.1f}° to fit"
    placed = moved if found["placed_by"] == "registration" else "left where its header puts it"
    sentence = f"{head}; {placed}; covers {found['covered']:.0%} of the scan."
    if found.get("used", True):
        return sentence
    return f"{sentence} It was not used, as {why_unused(found)}."
