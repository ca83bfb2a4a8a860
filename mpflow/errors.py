"""The one exception that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class MpflowError(Exception):
    """Bad input or settings. The message names the file or key, and the cause."""


def unknown(what: str, name: str, known: Iterable[str]) -> MpflowError:
    """An error for a misspelt name, with the nearest known one."""
    known = sorted(known)
    nearest = get_close_matches(name, known, n=1)
    hint = f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(known)}"
    return MpflowError(f"unknown {what} '{name}'; {hint if known else 'there are none'}")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MpflowError(
            f"{error.name} is not installed. In mpflow's source folder, "
            f'run: pip install ".[{extra}]"'
        ) from error
