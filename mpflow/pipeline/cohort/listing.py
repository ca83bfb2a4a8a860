"""Which files of an `anat` folder go into its visit, and why the others do not."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import attrs

from mpflow.errors import unknown
from mpflow.pipeline.cohort.outcome import Status
from mpflow.pipeline.visit.choice import Choice
from mpflow.pipeline.visit.labels import label_of_file, other_purpose
from mpflow.scans.contrasts import bids_suffix, contrast_name


@attrs.frozen
class Listing:
    scans: dict[Path, str]  # each with its label, such as "T2w" or "ce-gad_T1w"
    passed_over: dict[Path, tuple[Status, str]]


def _files(anat: Path) -> list[Path]:
    """All but sidecars and hidden files."""
    files = sorted(anat.iterdir())
    return [path for path in files if not path.name.startswith(".") and path.suffix != ".json"]


def _is_scan(path: Path) -> bool:
    return path.name.startswith("sub-") and path.name.endswith((".nii", ".nii.gz"))


def check_contrasts(folders: Iterable[Path], choice: Choice) -> None:
    """A misspelt guide's contrast would otherwise leave every scan unguided."""
    scans = (path for anat in folders for path in _files(anat) if _is_scan(path))
    present = {contrast_name(bids_suffix(path)) for path in scans}
    for name in (*choice.contrasts, choice.aux_contrast):
        if name is not None and name not in {*present, "none"}:
            raise unknown("contrast", name, present)


def _label(path: Path, choice: Choice) -> str | None:
    """Masks and maps have suffixes too, so an unusual one counts only if it was asked for."""
    asked = contrast_name(suffix := bids_suffix(path)) in (*choice.contrasts, choice.aux_contrast)
    return label_of_file(path) or (suffix if asked else None)


def _why_skipped(path: Path, choice: Choice) -> str | None:
    if not _is_scan(path):
        return "it is not a NIfTI image with a BIDS name, such as sub-01_T2w.nii.gz"
    if not (label := _label(path, choice)):
        return f"{bids_suffix(path)} is not among the usual contrasts; --contrast can name it"
    if not (choice.makes(label) or choice.may_guide(label)):
        return "neither --contrast nor --aux-contrast names its contrast"
    return other_purpose(path)


def list_visit(anat: Path, choice: Choice) -> Listing:
    files, scans = _files(anat), {}
    passed: dict[Path, tuple[Status, str]] = {}
    copies = Counter(path.name.removesuffix(".gz") for path in files)
    for path in files:
        if reason := _why_skipped(path, choice):
            passed[path] = "skipped", reason
        elif copies[path.name.removesuffix(".gz")] > 1:
            passed[path] = "failed", "it is there both as .nii and as .nii.gz; keep one"
        elif not path.exists():
            passed[path] = "failed", "No such file: it is a link to one that is not there"
        else:
            scans[path] = str(_label(path, choice))
    if not any(map(choice.makes, scans.values())):
        idle = "its visit has no usable scan of the chosen contrasts"
        return Listing({}, passed | dict.fromkeys(scans, ("skipped", idle)))
    return Listing(scans, passed)
