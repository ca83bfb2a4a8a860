"""Series that are not anatomical MR scans of the head, as their headers give them away."""

import re
import struct

from mpflow.scans.formats.dicom_header import Tags, terms
from mpflow.scans.formats.dicom_kinds import image_type

LOCALISER = "it is a localiser"
_PHILIPS_B_VALUE = "Philips Imaging DD 001", 0x20011003
_SIEMENS_B_VALUE = "SIEMENS MR HEADER", 0x0019100C

# Each reason has its terms of the image type, and its words of a description or sequence name.
# "MPR" is not among the words, as Siemens also names its MPRAGE protocols so.
_PURPOSES = {
    LOCALISER: ("LOCALIZER", r"\w*locali[sz]ers?|\w*scout|\w*survey|loc|3 ?pl(ane)?"),
    "it is a calibration scan": ("CALIBRATION", r"calibration|(asset|pure) cal|refscan"),
    "it is a projection": (r"PROJECTION IMAGE|(\w+[ _])?(MIP|MINIP|MNIP)(_\w+)?|PJN|VRT", "mip"),
    "it is a reformat of another series": (r"(CSA )?MPR( \w+)?|REFORMATTED", "reformat(ted)?"),
    "it is a diffusion scan": ("DIFFUSION|E?ADC|TRACEW?|FA|TENSOR", r"dwi|dti|e?adc|diffusion"),
    "it is a functional or perfusion scan": ("FMRI|PERFUSION|ASL", r"fmri|bold|p?c?asl|perfusion"),
    "it is a map of a measured quantity": (
        r"(?!PHASE)(\w+[ _])?MAP|FAT_FRAC(TION)?|QSM",
        r"(field|b ?[01]|t ?[12]|r ?2) ?map(ping)?|fm ?2 ?d",
    ),
    "it is a subtraction of two scans": ("SUB|SUBTRACTION", "subtraction"),
    "it is an angiogram": ("ANGIO|TOF|PCA|FLOW_ENCODED", r"tof|mra|mrv|angio\w*"),
}
_HEAD = re.compile(r"head|brain|skull|crani")
_ELSEWHERE = re.compile(
    r"\b(\w*spine|neck|cervical|thora\w+|lumbar|chest|heart|breast|abdomen\w*|liver|kidney|pelvis"
    r"|prostate|hip|knee|ankle|foot|leg|shoulder|elbow|wrist|hand|arm|extremity|carotid)\b"
)


def _words(*values: object) -> str:
    """In lower case, with spaces for punctuation and between letters and digits."""
    text = " ".join(str(value) for value in values if value).lower()
    return " ".join(re.findall(r"[a-z]+|\d+|\+", text))


def description(tags: Tags) -> str:
    """For matching only, since it may name the patient.

    The protocol's name is a last resort, as GE gives every series that of the whole examination.
    """
    return _words(tags.get("SeriesDescription") or tags.get("ProtocolName"))


def _b_value(tags: Tags) -> float:
    philips = tags.private(*_PHILIPS_B_VALUE)
    if isinstance(philips, bytes):  # Implicit VR does not say that it is a number.
        (philips,) = struct.unpack("<f", philips)
    public = tags.number("DiffusionBValue", "MRDiffusion")
    return public or float(philips or tags.private(*_SIEMENS_B_VALUE) or 0)


def other_purpose(tags: Tags) -> str | None:
    """Why this is not a plain anatomical scan."""
    if tags.get("Modality") not in (None, "MR"):
        return "it is not an MR scan"
    types = {*image_type(tags), *terms(tags.get("AcquisitionContrast", "MRImageFrameType"))}
    types |= {"DIFFUSION"} if _b_value(tags) > 0 else set()
    types |= {"TOF"} if tags.get("TimeOfFlightContrast") == "YES" else set()
    text = _words(description(tags), tags.get("SequenceName"), tags.get("PulseSequenceName"))
    for reason, (marks, words) in _PURPOSES.items():
        if any(re.fullmatch(marks, term) for term in types) or re.search(rf"\b({words})\b", text):
            return reason
    if "EP" in terms(tags.get("ScanningSequence")) or tags.get("EchoPlanarPulseSequence") == "YES":
        return "it is an echo-planar scan, as used for diffusion, function and perfusion"
    return None


def shows_another_body_part(tags: Tags) -> bool:
    """The description decides first, as the stated body part is often that of the examination."""
    regions = tags.get("AnatomicRegionSequence", "FrameAnatomy") or []
    stated = _words(tags.get("BodyPartExamined"), *(item.get("CodeMeaning") for item in regions))
    text = _words(tags.get("SeriesDescription"))
    text = text if _HEAD.search(text) or _ELSEWHERE.search(text) else stated
    return bool(_ELSEWHERE.search(text)) and not _HEAD.search(text)
