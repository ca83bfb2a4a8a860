"""The table of a page's inputs: each fact, and whether it was read, set, estimated or assumed."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine

from mpflow.pipeline.report.verdict import Record
from mpflow.scans.contrasts import ANY
from mpflow.scans.types import Image, KSpace, Scan
from mpflow.text import sizes_text

_SETTING = "from a setting"
COLUMNS = (
    *("Input", "Contrast", "Voxel size", "Slice thickness", "Slice profile"),
    *("Motion", "Gain", "Noise", "Use"),
)


class Fact(NamedTuple):
    value: str
    origin: str = ""

    @property
    def assumed(self) -> bool:
        return self.origin.startswith("assumed")


Row = Mapping[str, Fact]  # by column


def settings_of(record: Record) -> Record:
    """The recipe that ran. A sidecar of format 1 holds only the one that was asked for."""
    recipe = record.get("plan") or record["recipe"]
    special = recipe.get("when", {}).get(record["inferred"]["operator"], {})
    return recipe | {"operator": recipe.get("operator", {}) | special.get("operator", {})}


def contrast_fact(contrast: str, scan: Scan) -> Fact:
    if contrast == scan.contrast:
        return Fact(contrast, "from its name or header")
    return Fact(contrast, "assumed, as nothing names it" if contrast == ANY else _SETTING)


def voxel_fact(scan: Scan) -> Fact:
    if isinstance(scan, KSpace) and scan.spacing is not None:
        return Fact(f"{sizes_text(scan.spacing)} mm", "from its header")
    if not isinstance(scan, Image):
        return Fact("not stated")
    # A bare array is given voxels of 1 mm.
    stated = scan.positioned or (scan.spacing != 1).any()
    origin = "from its header" if stated else "assumed, as it has no position"
    return Fact(f"{sizes_text(scan.spacing)} mm", origin)


def _moved(mm: float, degrees: float) -> Fact:
    return Fact(f"{mm:.1f} mm, {degrees:.1f}°")


def motion_fact(transform: np.ndarray | list, result: Image) -> Fact:
    """How far the middle of the result lies from where the input's header puts it."""
    from scipy.spatial.transform import Rotation

    motion = np.array(transform)
    centre = apply_affine(result.affine, (np.array(result.data.shape) - 1) / 2)
    shift = np.linalg.norm(apply_affine(motion, centre) - centre)
    turn = Rotation.from_matrix(motion[:3, :3] * np.linalg.det(motion)).magnitude()
    if np.allclose(motion, np.eye(4), atol=1e-3):
        return Fact("none")
    return _moved(float(shift), np.degrees(turn))


def _slice_facts(found: Record, operator: Record, scan: Scan) -> Row:
    profiles = list(dict.fromkeys(found["profiles"]))
    if operator.get("width"):
        thickness = _SETTING
    elif isinstance(scan, Image) and any(scan.thickness):
        thickness = "from its header"
    elif "zero_filled_by" in found:
        thickness = "estimated, as the scan was zero-filled"
    else:
        thickness = "assumed equal to the spacing, as no header states it"
    if operator.get("profile", "auto") != "auto":
        profile = _SETTING
    elif profiles == ["gaussian"]:
        profile = "assumed, as the scan shows no sharper one"
    else:
        profile = "estimated from the scan"
    return {
        "Slice thickness": Fact(f"{sizes_text(found['thickness_mm'])} mm", thickness),
        "Slice profile": Fact(" and ".join(profiles), profile),
    }


def measurement_facts(record: Record, found: Record, scan: Scan) -> Row:
    """How a scan was modelled. `found` is the part of the record's findings that is about it."""
    settings, gain = settings_of(record), found.get("gain", 1)
    noise = found["noise"] / (record["inferred"]["scale"] * gain)
    stated = "noise" in settings and "gain" not in found  # each stack has a noise of its own
    facts = {"Noise": Fact(f"{noise:.1%}", _SETTING if stated else "estimated")}
    if "gain" in found:
        facts["Gain"] = Fact(f"{gain:.2f}")
    if found.get("profiles") and "thickness_mm" in found:
        facts |= _slice_facts(found, settings["operator"], scan)
    return facts


def guide_motion_fact(found: Record) -> Fact:
    if found["placed_by"] != "registration":
        return Fact("none")
    return _moved(found["shift_mm"], found["turn_degrees"])
