"""Finding the anatomical scans of a BIDS dataset."""

import csv
from pathlib import Path

import attrs

from mpflow.errors import MpflowError
from mpflow.scans.contrasts import bids_suffix, contrast_name


@attrs.frozen
class Visit:
    """One subject's `anat` folder: of one session, where there are sessions."""

    subject: str  # "sub-01"
    session: str | None  # "ses-a"
    scans: dict[str, list[Path]]  # by contrast; several where there are runs
    facts: dict[str, str]  # the subject's row of participants.tsv


def _participants(root: Path) -> dict[str, dict[str, str]]:
    table = root / "participants.tsv"
    if not table.exists():
        return {}
    with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return {row.get("participant_id", ""): row for row in csv.DictReader(file, delimiter="\t")}


def find_visits(root: Path) -> list[Visit]:
    facts, visits = _participants(root), []
    for anat in sorted([*root.glob("sub-*/anat"), *root.glob("sub-*/ses-*/anat")]):
        subject, *session, _ = anat.relative_to(root).parts
        scans: dict[str, list[Path]] = {}
        for path in sorted([*anat.glob("sub-*.nii"), *anat.glob("sub-*.nii.gz")]):
            scans.setdefault(contrast_name(bids_suffix(path)), []).append(path)
        if scans:
            visits.append(Visit(subject, next(iter(session), None), scans, facts.get(subject, {})))
    if not visits:
        raise MpflowError(f"{root}: not a BIDS dataset, as it has no sub-*/anat/*.nii[.gz]")
    return visits
