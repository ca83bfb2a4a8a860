"""Findings in words, for the terminal and for pages."""

from collections.abc import Mapping
from typing import Any


def describe(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key.replace('_', ' ')} {describe(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(describe, value))}]"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
