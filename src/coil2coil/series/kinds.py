"""Telling magnitude images from the rest, by image type and name. Each check gives a reason, or None."""

import re
from collections.abc import Iterable

PHASE, REAL, IMAGINARY = "a phase image", "a real-part image", "an imaginary-part image"
MAP, COMPUTED = "a field or parameter map", "a projection or subtraction"
LABELS, COLOUR, NOT_MR = "a mask or label image", "a colour image", "not an MR image"
OURS = "already denoised by coil2coil; `force=True` denoises it again"
VENDOR = "already denoised by the scanner's network; `force=True` denoises it again"

MAGNITUDE_TERMS = {"M", "MAGNITUDE"}
PHILIPS_NETWORK = r"SENSE[ _]?AI"  # SmartSpeed
VENDOR_TERMS = {"DRB", "DRG", "DRS"}  # Siemens Deep Resolve Boost, Gain and Sharp

_TYPE_TERMS = {
    PHASE: r"P|PHASE|PHASE MAP|P_\w+",
    REAL: r"R|CR|REAL|R_(IR|SE|FFE)",
    IMAGINARY: r"I|IMAG|IMAGINARY|I_(IR|SE|FFE)",
    MAP: r".*MAP(HZ)?|E?ADC(_\w+)?|EXP|FA|COLFA|TENSOR.*|T_?TEST|GLM|B[01]"
    r"|FF|\w*FRACTION\w*|\w*FAT_?FRAC\w*|\w*_FF|PDFF|QSM|(REL|R)?(CB[FV]|MTT)|TTP"
    r"|DIFFUSION_(ANISO|ATTNTD)|VELOCITY|TEMPERATURE|QUANTITY|STD_DEVIATION|R_COEFFICIENT|DIVISION|NEI|RHO|SCM|TCS",
    COMPUTED: r"SUB|(\w+[ _])?SUBTRACT\w*|(CSA )?(MIP|MNIP|MINIP)([_ ]\w+)?"
    r"|PROJECTION IMAGE|M(AX|IN)_IP|MAXIMUM|MINIMUM|SCREEN SAVE",
}
# A name says what a file holds by its last word, as BIDS, dcm2niix and FSL write them. "in phase" and "arterial phase"
# are magnitude images.
_TIMINGS = ("in", "out", "of", "opp", "opposed", "arterial", "venous", "portal", "delayed", "late")
_NOT_AN_ANGLE = "".join(rf"(?<!\b{word} )" for word in _TIMINGS)
_NAME_ENDINGS = {
    PHASE: rf"{_NOT_AN_ANGLE}(ph|pha|phase ?\d*|phasediff)",
    REAL: r"(?<= )real",
    IMAGINARY: r"imag|imaginary",
    MAP: r"(t1|t2|t2s|t2star|r1|r2|r2s|r2star|t1rho|pd|m0|s0|mt|mtv|mwf|chi|b0|b1|tb1|rb1|z|t) ?map|fieldmap(hz)?"
    r"|e?adc|expadc|fa|colfa|md|qsm|mtr|mtsat|cbf|cbv|[tz]stat\d*",
    LABELS: r"(brain)?mask|(d|a|prob)?seg|segmentation|labels?",
}


def reason_from_type(terms: Iterable[str]) -> str | None:
    """From DICOM's ImageType, FrameType or ComplexImageComponent values, in upper case."""
    return next((kind for term in terms for kind, rule in _TYPE_TERMS.items() if re.fullmatch(rule, term)), None)


def reason_from_name(name: str) -> str | None:
    """From a file name without its ending, or a series description."""
    words = re.sub(r"[\W_]+", " ", name.lower()).strip()
    return next((kind for kind, rule in _NAME_ENDINGS.items() if re.search(rf"\b({rule})$", words)), None)


def reason_from_comment(text: str) -> str | None:
    """Siemens names its RF maps only in ImageComments."""
    return MAP if re.search(r"(?i)\b(flip[ _]?angle|fa|b1\+?|rf|b0)[ _-]?map\b", text) else None


def with_evidence(reason: str, evidence: str = "") -> str:
    return reason + f", going by {evidence}" * bool(evidence) + "; `assume_magnitude=True` overrides that"
