"""An mkdocs hook that adds what docs/ does not hold: the reference tables and the model cards."""

import ast
import inspect
import json
import re
import typing
from itertools import pairwise
from pathlib import Path

import attrs
from mkdocs.structure.files import File

from mpflow.recipe import Recipe, load_recipe
from mpflow.registry import KINDS, registry

_PLUGINS = Path(__file__).parents[2] / "plugins"
_LINK_TO_CARD = re.compile(r"\]\(\.\./plugins/(\w+)/weights/README\.md")


def _field_docs(settings):
    """The string under each field, in the class and its bases."""
    docs = {}
    for base in filter(attrs.has, reversed(settings.__mro__)):
        for field, after in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                docs[field.target.id] = " ".join(after.value.value.split())
    return docs


def _rows(settings, prefix="", instance=None):
    docs = _field_docs(settings)
    for field in attrs.fields(settings):
        default = field.default if instance is None else getattr(instance, field.name)
        if isinstance(default, attrs.Factory):
            default = default.factory()
        if attrs.has(type(default)):
            yield from _rows(type(default), f"{prefix}{field.name}.", default)
            continue
        shown = "required" if default is attrs.NOTHING else f"`{json.dumps(default, default=str)}`"
        choices = typing.get_origin(field.type) is typing.Literal and typing.get_args(field.type)
        meaning = docs.get(field.name, "") + (f" One of {', '.join(choices)}." if choices else "")
        yield f"| `{prefix}{field.name}` | {'' if default is None else shown} | {meaning} |"


def _table(settings):
    rows = list(_rows(settings))
    return ["| Setting | Default | Meaning |", "|---|---|---|", *rows, ""] if rows else []


def reference():
    lines = ["## Built-in recipes", "", "| Name | What it does |", "|---|---|"]
    for entry in registry().of_kind("recipe"):
        lines.append(f"| `{entry.name}` | {load_recipe(entry.name).description} |")
    lines += ["", "## A recipe's own keys", "", *_table(Recipe)]
    for kind in KINDS:
        lines += [f"## {kind.capitalize()} components", ""]
        for entry in registry().of_kind(kind):
            lines += [f"### `{entry.name}`", "", inspect.getdoc(entry.target), ""]
            lines += _table(entry.target)
    return "\n".join(lines)


def on_files(files, config):
    """The model cards lie beside their weights, so the site gets a copy of each."""
    for card in _PLUGINS.glob("*/weights/README.md"):
        text = card.read_text("utf-8").replace("](../../../docs/", "](../")
        files.append(File.generated(config, f"cards/{card.parents[1].name}.md", content=text))


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri == "reference.md":
        return f"{markdown}\n{reference()}"
    return _LINK_TO_CARD.sub(r"](cards/\1.md", markdown)
