"""Finding the anatomical scans of a BIDS dataset."""

import csv
from collections.abc import Sequence
from pathlib import Path

import attrs

from mpflow.errors import MpflowError, unknown
from mpflow.scans.contrasts import bids_suffix, contrast_name


@attrs.frozen
class Visit:
    """One subject's `anat` folder: of one session, where there are sessions."""

    subject: str  # "sub-01"
    session: str | None  # "ses-a"
    scans: dict[str, list[Path]]  # by contrast; several where there are runs
    facts: dict[str, str]  # the subject's row of participants.tsv

    @property
    def folder(self) -> Path:
        return next(iter(self.scans.values()))[0].parent


def entities(path: Path) -> dict[str, str]:
    """The key-value pairs of a BIDS file name, in order: {"sub": "01", "run": "2"}."""
    pairs = path.name.partition(".")[0].split("_")[:-1]
    return dict(pair.partition("-")[::2] for pair in pairs)


def _participants(root: Path) -> dict[str, dict[str, str]]:
    table = root / "participants.tsv"
    if not table.exists():
        return {}
    with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return {row.get("participant_id", ""): row for row in csv.DictReader(file, delimiter="\t")}


def find_visits(root: Path) -> list[Visit]:
    if not root.is_dir():
        raise MpflowError(f"{root}: no such folder")
    facts, visits = _participants(root), []
    for anat in sorted([*root.glob("sub-*/anat"), *root.glob("sub-*/ses-*/anat")]):
        subject, *session, _ = anat.relative_to(root).parts
        scans: dict[str, list[Path]] = {}
        for path in sorted([*anat.glob("sub-*.nii"), *anat.glob("sub-*.nii.gz")]):
            if entities(path).get("part", "mag") == "mag":  # a phase map has its scan's suffix
                scans.setdefault(contrast_name(bids_suffix(path)), []).append(path)
        if scans:
            visits.append(Visit(subject, next(iter(session), None), scans, facts.get(subject, {})))
    if not visits:
        raise MpflowError(f"{root}: not a BIDS dataset, as it has no sub-*/anat/*.nii[.gz]")
    return visits


def _labelled(visits: list[Visit], labels: Sequence[str], field: str, prefix: str) -> list[Visit]:
    wanted = {prefix + label.removeprefix(prefix) for label in labels}
    present = {getattr(visit, field) for visit in visits} - {None}
    if missing := wanted - present:
        raise unknown(field, min(missing), present)
    return [visit for visit in visits if not wanted or getattr(visit, field) in wanted]


def choose_visits(root: Path, subjects: Sequence[str], sessions: Sequence[str]) -> list[Visit]:
    """Labels may come with or without "sub-" and "ses-". No labels means all."""
    visits = _labelled(find_visits(root), subjects, "subject", "sub-")
    return _labelled(visits, sessions, "session", "ses-")
