"""Finding the anatomical scans of a BIDS dataset."""

import csv
from collections.abc import Sequence
from pathlib import Path

import attrs

from mpflow.errors import MpflowError, unknown
from mpflow.scans.contrasts import bids_suffix, contrast_name

ENHANCED_T1 = "t1c"  # a T1 after contrast agent
_NO_AGENT = ("no", "pre", "native", "plain")  # how `ce` labels begin that deny an agent


@attrs.frozen
class Visit:
    """One subject's `anat` folder: of one session, where there are sessions."""

    subject: str  # "sub-01"
    session: str | None  # "ses-a"
    scans: dict[str, list[Path]]  # by contrast; several where there are runs
    facts: dict[str, str]  # the subject's row of participants.tsv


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


def _labelled(folders: list[Path], labels: Sequence[str], what: str, prefix: str) -> list[Path]:
    def label(anat: Path) -> str | None:
        return next((part for part in anat.parts if part.startswith(prefix)), None)

    wanted = {prefix + text.removeprefix(prefix) for text in labels}
    present = set(filter(None, map(label, folders)))
    if missing := wanted - present:
        raise unknown(what, min(missing), present)
    return [anat for anat in folders if not wanted or label(anat) in wanted]


def anat_folders(
    root: Path, subjects: Sequence[str] = (), sessions: Sequence[str] = ()
) -> list[Path]:
    """One for each visit. Labels may come with or without "sub-" and "ses-"; none means all."""
    if not root.is_dir():
        raise MpflowError(f"{root}: no such folder")
    found = sorted(filter(Path.is_dir, [*root.glob("sub-*/anat"), *root.glob("sub-*/ses-*/anat")]))
    if not any(map(_images, found)):
        raise MpflowError(f"{root}: not a BIDS dataset, as it has no sub-*/anat/*.nii[.gz]")
    chosen = _labelled([anat.relative_to(root) for anat in found], subjects, "subject", "sub-")
    return [root / anat for anat in _labelled(chosen, sessions, "session", "ses-")]


def _images(anat: Path) -> list[Path]:
    return sorted([*anat.glob("sub-*.nii"), *anat.glob("sub-*.nii.gz")])


def find_visits(root: Path) -> list[Visit]:
    folders, facts, visits = anat_folders(root), _participants(root), []
    for anat in folders:
        subject, *session, _ = anat.relative_to(root).parts
        scans: dict[str, list[Path]] = {}
        for path in _images(anat):
            if entities(path).get("part", "mag") == "mag":  # a phase map has its scan's suffix
                scans.setdefault(contrast_name(bids_suffix(path)), []).append(path)
        if scans:
            visits.append(Visit(subject, next(iter(session), None), scans, facts.get(subject, {})))
    return visits


def label_of(contrast: str) -> str:
    """What a network is told that a contrast is. To it, a T1 after contrast agent is a T1."""
    return "t1" if contrast == ENHANCED_T1 else contrast


def _enhanced(path: Path) -> bool:
    return not entities(path).get("ce", "no").lower().startswith(_NO_AGENT)


def training_files(visit: Visit, contrasts: Sequence[str]) -> dict[str, Path]:
    """The first run of each of these contrasts, without contrast agent where there is a choice."""
    files = {name: min(paths, key=_enhanced) for name, paths in visit.scans.items()}
    if ENHANCED_T1 in contrasts and (enhanced := [*filter(_enhanced, visit.scans.get("t1", []))]):
        files[ENHANCED_T1] = enhanced[0]
        if files["t1"] == enhanced[0]:
            del files["t1"]
    return {name: path for name, path in files.items() if name in contrasts}


def stated_thick(visit: Visit, path: Path) -> bool:
    """Whether participants.tsv says that this scan was not acquired in 3-D."""
    column = f"{bids_suffix(path)}_isotropic"
    own = f"ce-{entities(path).get('ce')}_{column}"
    return visit.facts.get(own, visit.facts.get(column)) == "no"
