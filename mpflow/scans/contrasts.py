"""Contrast names, and the BIDS suffixes that stand for them."""

from difflib import get_close_matches
from pathlib import Path

from mpflow.errors import unknown

ANY = "any"
_SUFFIXES = {"T1w": "t1", "T2w": "t2", "FLAIR": "flair", "PDw": "pd", "T2starw": "t2star"}
NAMES = (ANY, *_SUFFIXES.values())
_MISSPELT = 0.8  # difflib's likeness of "flari" to "flair"


def contrast_name(text: str) -> str:
    """ "T2w", "T2" and "t2" are one contrast."""
    names = {suffix.lower(): name for suffix, name in _SUFFIXES.items()}
    return names.get(text.lower(), text.lower())


def check_spelling(name: str) -> None:
    """Any name may be a contrast's, but one that is nearly a known one is taken for a slip."""
    # Short names differ little even when they are right, as "t1c" does from "t1".
    long_names = [known for known in NAMES if len(known) > 3]
    if name not in NAMES and get_close_matches(name, long_names, 1, _MISSPELT):
        raise unknown("contrast", name, NAMES)


def suffix_of(text: str) -> str:
    """The BIDS suffix of a contrast. One that mpflow does not know keeps its name."""
    return {name: suffix for suffix, name in _SUFFIXES.items()}.get(contrast_name(text), text)


def bids_suffix(path: Path) -> str:
    return path.name.partition(".")[0].rpartition("_")[2]


def contrast_of(path: Path) -> str | None:
    """The contrast that a BIDS file name states."""
    return _SUFFIXES.get(bids_suffix(path))


def by_contrast(weights: dict[str, float]) -> dict[str, float]:
    """The same table, with each contrast under its one name."""
    return {contrast_name(name): weight for name, weight in weights.items()}
