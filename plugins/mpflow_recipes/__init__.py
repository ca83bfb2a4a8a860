"""The built-in recipes: the TOML files beside this one."""

from pathlib import Path

from mpflow import hookimpl

MPFLOW_API = 1


@hookimpl
def mpflow_recipes() -> list[Path]:
    return list(Path(__file__).parent.glob("*.toml"))
