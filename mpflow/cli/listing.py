"""`mpflow plugins` and `mpflow recipes`."""

import re
import sys
from inspect import getdoc

import tomli_w

from mpflow.cli.console import print_table
from mpflow.cli.options import Changes
from mpflow.errors import MpflowError
from mpflow.registry import KINDS, registry


def plugins() -> None:
    """List the installed components, and any plugin that could not be loaded."""
    entries = [entry for kind in KINDS for entry in registry().of_kind(kind)]
    print_table(
        ["kind", "name", "distribution", "what it is"],
        (
            [e.kind, e.name, e.distribution, (getdoc(e.target) or "").partition("\n")[0]]
            for e in entries
        ),
    )
    for fault in registry().faults:
        print(f"mpflow: {fault}", file=sys.stderr)


def recipes(name: str | None = None, /, *, changes: Changes = ()) -> None:
    """List the recipes, or print one as TOML with every setting.

    Parameters
    ----------
    name
        A recipe's name or file.
    """
    from mpflow.recipe import load_recipe, to_table

    def description(recipe: str) -> str:
        try:
            return load_recipe(recipe).description
        except MpflowError as error:  # a stranger's recipe must not hide the rest
            return f"cannot be used: {error}"

    if name is not None:
        text = tomli_w.dumps(to_table(load_recipe(name, changes)))
        # TOML is UTF-8. With its own escapes, the text is a valid recipe in any other encoding too.
        print(re.sub(r"[^\x00-\x7f]", lambda found: f"\\U{ord(found[0]):08X}", text), end="")
        return
    rows = ([e.name, e.distribution, description(e.name)] for e in registry().of_kind("recipe"))
    print_table(["name", "distribution", "what it does"], rows)
