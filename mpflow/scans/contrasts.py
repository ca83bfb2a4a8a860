"""Contrast names, and the BIDS suffixes that stand for them."""

from pathlib import Path

ANY = "any"
_SUFFIXES = {"T1w": "t1", "T2w": "t2", "FLAIR": "flair", "PDw": "pd", "T2starw": "t2star"}
NAMES = (ANY, *_SUFFIXES.values())


def contrast_name(text: str) -> str:
    """ "T2w", "T2" and "t2" are one contrast."""
    names = {suffix.lower(): name for suffix, name in _SUFFIXES.items()}
    return names.get(text.lower(), text.lower())


def bids_suffix(path: Path) -> str:
    return path.name.partition(".")[0].rpartition("_")[2]


def contrast_of(path: Path) -> str | None:
    """The contrast that a BIDS file name states."""
    return _SUFFIXES.get(bids_suffix(path))


def by_contrast(weights: dict[str, float]) -> dict[str, float]:
    """The same table, with each contrast under its one name."""
    return {contrast_name(name): weight for name, weight in weights.items()}
