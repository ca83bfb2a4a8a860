"""What a scan's name and sidecars say about its contrast and its use."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from mpflow.data.bids import entities
from mpflow.errors import MpflowError
from mpflow.scans.contrasts import (
    bids_suffix,
    check_spelling,
    contrast_name,
    contrast_of,
    suffix_of,
)
from mpflow.scans.formats.sidecar import sidecar_files

_NO_AGENT = re.compile(r"|no.*|pre.*|native|plain|false|0|n/?a")
_AGENT = re.compile(r"(?<!pre)(?<!no)(?<!non)(gad|gd|contrast)|post(?!op|er)|^ce$")
_BELOW_HEAD = re.compile(r"spine|spinal|cord|neck|cerv|carotid")
_HEAD = re.compile(r"head|brain")
_LOCALISER = re.compile(r"scout|locali[sz]er|survey")
_DERIVED = re.compile(r"reformat|projection|\bmip\b|'mpr'")  # a bare "mpr" often names an MPRAGE
_LABEL = re.compile(r"(?:ce-([A-Za-z0-9]+)_)?([A-Za-z0-9]+)")


def _stated(path: Path, names: tuple[str, ...]) -> list[str]:
    """The values of these BIDS entities and sidecar fields, in lower case."""
    fields: dict[str, Any] = {}
    for file in sidecar_files(path):
        with suppress(OSError, ValueError, TypeError):  # the reader names the cause later
            fields.update(json.loads(file.read_bytes()))
    fields |= entities(path)
    return [str(fields[name]).strip().lower() for name in names if name in fields]


def after_contrast_agent(path: Path) -> bool:
    agents = _stated(path, ("ce", "ContrastBolusIngredient", "ContrastBolusAgent"))
    named = any(_AGENT.search(label) for label in _stated(path, ("acq",)))
    return named or not all(_NO_AGENT.fullmatch(agent) for agent in agents)


def below_the_head(path: Path) -> bool:
    labels = _stated(path, ("acq", "voi", "bp", "BodyPart", "BodyPartExamined"))
    return any(_BELOW_HEAD.search(label) and not _HEAD.search(label) for label in labels)


def other_purpose(path: Path) -> str | None:
    """Why an image is of no use to a visit, if its name or sidecars tell."""
    causes = {
        "it is not a magnitude image": entities(path).get("part", "mag") != "mag",
        "it is a localiser": any(map(_LOCALISER.search, _stated(path, ("acq",)))),
        "it is a reformat or a projection of another scan": any(
            map(_DERIVED.search, _stated(path, ("acq", "rec", "ImageType")))
        ),
        "it shows another part of the body": below_the_head(path),
    }
    return next((cause for cause, found in causes.items() if found), None)


def with_agent(suffix: str, agent: str | None) -> str:
    return f"ce-{agent}_{suffix}" if agent else suffix


def after_agent(label: str) -> bool:
    return label.startswith("ce-")


def contrast_of_label(label: str) -> str:
    return contrast_name(label.rpartition("_")[2])


def label_of_file(path: Path) -> str | None:
    """The name of the result that a BIDS file is for, such as "T2w" or "ce-gad_T1w"."""
    if contrast_of(path) is None:
        return None
    agent = entities(path).get("ce", "")
    named = agent if agent.isascii() and agent.isalnum() else "gad"
    return with_agent(bids_suffix(path), named * after_contrast_agent(path))


def parse_label(text: str) -> str:
    """From a contrast as a user writes it: "t2", "T2w" or "ce-gad_T1w"."""
    if not (found := _LABEL.fullmatch(text)):
        raise MpflowError(f"a contrast is written like T2w, FLAIR or ce-gad_T1w, not {text!r}")
    check_spelling(contrast_name(found[2]))
    return with_agent(suffix_of(found[2]), found[1])
