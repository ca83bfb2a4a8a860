"""A frame's timings, and whether it is a magnitude, a phase or another kind of image."""

from mpflow.scans.formats.dicom_header import Tags, terms

MAGNITUDE, PHASE, REAL, IMAGINARY = "magnitude", "phase", "real", "imaginary"
IN_PHASE, OPPOSED_PHASE = "Dixon in-phase", "Dixon opposed-phase"
WATER, FAT = "Dixon water", "Dixon fat"

# The first match wins. Philips writes the short forms, and the standard the long ones.
_TERMS = {
    PHASE: {"P", "PHASE", "PHASE MAP", "PHASE_MAP", "PHASEMAP", "VELOCITY MAP", "SW_P"},
    IN_PHASE: {"IP", "IN_PHASE", "INPHASE"},
    WATER: {"W", "WATER"},
    OPPOSED_PHASE: {"OP", "OPP_PHASE", "OUT_OF_PHASE", "OUT_PHASE", "OUTPHASE"},
    FAT: {"F", "FAT"},
    IMAGINARY: {"I", "IMAGINARY"},
    REAL: {"R", "REAL", "CR"},
}
# The private tags of GE and Siemens are the ones that dcm2niix reads.
_GE_KIND = "GEMS_PARM_01", 0x0043102F
_GE_CODES = {1: "PHASE", 2: "REAL", 3: "IMAGINARY"}
_PHILIPS_KIND = "Philips MR Imaging DD 001", 0x20051011
_SIEMENS_XA_TYPE = "SIEMENS MR SDI 02", 0x00211175
_SIEMENS_CSA = "SIEMENS CSA HEADER", 0x00291010
_CSA_PHASE = b"CC:ComplexAdd"


def _private_terms(tags: Tags) -> list[str]:
    code, csa = tags.private(*_GE_KIND), tags.private(*_SIEMENS_CSA)
    if isinstance(code, bytes):  # Implicit VR does not say that it is a number.
        code = int.from_bytes(code, "little")
    found = [*terms(tags.private(*_PHILIPS_KIND)), *terms(tags.private(*_SIEMENS_XA_TYPE))]
    found += [name for known, name in _GE_CODES.items() if code == known]
    return found + (["PHASE"] if isinstance(csa, bytes) and _CSA_PHASE in csa else [])


def image_type(tags: Tags) -> frozenset[str]:
    """Every term that describes the frame. A frame's own terms replace those of its file."""
    public = tags.get("FrameType", "MRImageFrameType") or tags.get("ImageType")
    component = terms(tags.get("ComplexImageComponent", "MRImageFrameType"))
    found = {*terms(public), *component, *_private_terms(tags)}
    # Philips joins the kind to the sequence, as in P_FFE.
    joined = (term.partition("_") for term in found)
    return frozenset(found | {kind for kind, _, rest in joined if rest in ("FFE", "SE", "IR")})


class Acquisition:
    """How a frame was measured. Times are in ms, and a number that is not stated is zero."""

    def __init__(self, tags: Tags):
        self.types = image_type(tags)
        self.kind = next((kind for kind, marks in _TERMS.items() if marks & self.types), MAGNITUDE)
        self.echo = tags.number("EffectiveEchoTime", "MREcho") or tags.number("EchoTime")
        self.repetition = tags.number("RepetitionTime", "MRTimingAndRelatedParameters")
        self.inversion = tags.number("InversionTimes", "MRModifier") or tags.number("InversionTime")
        self.flip = tags.number("FlipAngle", "MRTimingAndRelatedParameters")
        marks = {*self.types, *terms(tags.get("ScanningSequence"))} & {"IR", "R_IR", "M_IR", "PSIR"}
        stated = tags.get("InversionRecovery", "MRModifier") == "YES"
        self.inverted = stated or self.inversion > 0 or bool(marks)  # by an inversion pulse
