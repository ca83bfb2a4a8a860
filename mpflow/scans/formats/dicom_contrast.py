"""A scan's contrast, from its timings. The limits span the usual brain protocols, in ms."""

import re
from math import acos, degrees, exp, sqrt

from mpflow.scans.formats.dicom_header import Tags, terms
from mpflow.scans.formats.dicom_kinds import IN_PHASE, MAGNITUDE, WATER, Acquisition
from mpflow.scans.formats.dicom_purpose import description, other_purpose

_SHORT_ECHO, _LONG_ECHO = 40, 60  # of spin echoes
_SHORT_REPETITION, _LONG_REPETITION = 1000, 1500  # of spin echoes
_FLAIR_REPETITION = 4000  # the shortest of a FLAIR
_FAT_NULLED, _FLUID_NULLED = 300, 1300  # STIR inverts for less, and FLAIR for more
_T1_INVERSION = 1500  # The longest of MPRAGE and T1-FLAIR.
_MP2RAGE_REPETITION = 3500  # Its two inversion images are no ordinary T1 scans.
_RAPID = 100  # Only a gradient echo repeats faster.
_T1_GRADIENT_ECHO = 8  # the longest echo time of a T1-weighted gradient echo
_T2STAR_ECHO = 18  # at 1 T; it falls with the root of the field, to 10 ms at 3 T
_T2STAR_FLIP = 35  # degrees
_BALANCED = 15, 35  # Balanced sequences repeat faster than this, at this flip angle or more.
_BRAIN_T1 = 1000  # a round figure, for the Ernst angle
_NEAR_ERNST = 0.7  # Flip angles from this share of the Ernst angle up give T1 contrast.

_NO_AGENT = {"NONE", "NO", "N", "0", "NA", "N/A", "-", "WITHOUT"}
_AFTER = re.compile(r"\+ ?c\b|\bc ?\+|\b(post ?(gd|gad|con\w*)?|gd|gad|gado\w*|ce|km)\b(?! ?op)")
_BEFORE = re.compile(r"\b(pre(gd|gad|con\w*)?|non? ?(gd|gad|con\w*)|nativ\w*)\b(?! ?op)")


def _spin_echo(scan: Acquisition) -> str | None:
    echo, repetition, inversion = scan.echo, scan.repetition, scan.inversion
    if scan.inverted and echo >= _LONG_ECHO:
        nulls_fluid = inversion >= _FLUID_NULLED or not inversion
        return "flair" if nulls_fluid and repetition >= _FLAIR_REPETITION else None
    if scan.inverted:
        return "t1" if echo <= _SHORT_ECHO and _FAT_NULLED <= inversion <= _T1_INVERSION else None
    if echo >= _LONG_ECHO and repetition >= _SHORT_REPETITION:
        return "t2"
    if echo <= _SHORT_ECHO and repetition <= _SHORT_REPETITION:
        return "t1"
    return "pd" if echo <= _SHORT_ECHO and repetition >= _LONG_REPETITION else None


def _gradient_echo(echo: float, repetition: float, flip: float, field: float) -> str | None:
    if echo >= _T2STAR_ECHO / sqrt(field):
        return "t2star" if flip <= _T2STAR_FLIP else None
    balanced = repetition < _BALANCED[0] and flip >= _BALANCED[1]
    if echo > _T1_GRADIENT_ECHO or balanced or not flip:
        return None
    ernst = degrees(acos(exp(-repetition / _BRAIN_T1)))
    return "t1" if flip >= _NEAR_ERNST * ernst else None


def contrast(tags: Tags) -> str | None:
    """None for a contrast without a name here, such as STIR, or a signed or fat image."""
    scan = Acquisition(tags)
    echo, repetition, flip = scan.echo, scan.repetition, scan.flip
    if scan.kind not in (MAGNITUDE, IN_PHASE, WATER) or other_purpose(tags):
        return None
    if "UNI" in scan.types:  # Siemens's uniform image of an MP2RAGE
        return "t1"
    if not (echo > 0 and repetition > 0):
        return None
    sequence = {*terms(tags.get("ScanningSequence")), *terms(tags.get("EchoPulseSequence"))}
    gradient = sequence & {"GR", "GRADIENT"} or repetition < _RAPID
    # Where the header names no sequence, a small flip angle gives a gradient echo away.
    if sequence & {"SE", "SPIN", "BOTH"} or not (gradient or 0 < flip <= _T2STAR_FLIP):
        return _spin_echo(scan)
    prepared = scan.inverted or "MP" in terms(tags.get("SequenceVariant"))
    if prepared and repetition > _SHORT_REPETITION and echo <= _T1_GRADIENT_ECHO:
        return "t1" if repetition <= _MP2RAGE_REPETITION else None
    field = tags.number("MagneticFieldStrength")
    return _gradient_echo(echo, repetition, flip, field if field > 0 else 1.5)


def after_contrast_agent(tags: Tags) -> bool:
    """Staff often leave the agent's fields empty, and say it in the description instead."""
    if given := tags.get("ContrastBolusAgentAdministered", "ContrastBolusUsage"):
        return bool(given == "YES")
    text = description(tags)
    if _BEFORE.search(text):
        return False
    named = set(terms(tags.get("ContrastBolusAgent"))) - _NO_AGENT
    dosed = tags.get("ContrastBolusAgentSequence") or tags.number("ContrastBolusVolume") > 0
    return bool(named or dosed or _AFTER.search(text))
