"""Filling in a page's template."""

from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any

from mpflow.pipeline.report.facts import COLUMNS, Row
from mpflow.text import describe, sizes_text


def _without_folders(value: Any) -> Any:
    """A recipe's files by their names alone, since a folder can name a patient."""
    if isinstance(value, Mapping):
        return {k: v if k == "description" else _without_folders(v) for k, v in value.items()}
    # A Windows path may have either kind of separator.
    return (PureWindowsPath(value).name or value) if isinstance(value, str) else value


def render(template: str, rows: Sequence[Row], **values: Any) -> str:
    """A page that needs no other file. `rows` are its table of inputs."""
    import jinja2

    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    pages.filters |= {
        "describe": describe,
        "sizes": sizes_text,
        "without_folders": _without_folders,
    }
    columns = [column for column in COLUMNS if any(column in row for row in rows)]
    return pages.get_template(template).render(rows=rows, columns=columns, **values)
