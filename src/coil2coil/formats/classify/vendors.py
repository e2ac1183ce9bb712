"""The terms in which the DICOM standard and the vendors say what an image is."""

import re
from collections.abc import Iterable

from coil2coil.series.kinds import Kind

MAGNITUDE_TERMS = {"M", "MAGNITUDE"}
DEEP_RESOLVE_TERMS = {"DRB", "DRG", "DRS"}  # Siemens's networks: Boost, Gain and Sharp
SMART_SPEED = re.compile(r"SENSE[ _]?AI")  # Philips' network

# Each pattern must match one whole value of an image type.
_RELAXATION_AND_FIELD_MAPS = r".*MAP(HZ)?|B[01]|QSM|RHO|MYC"
_DIFFUSION_MAPS = r"E?ADC(_\w+)?|EXP|FA|COLFA|TENSOR.*|DIFFUSION_(ANISO|ATTNTD)"
_PERFUSION_MAPS = r"(REL|R)?(CB[FV]|MTT|TTP|TMAX|OEF|CMRO2|LEAKAGE)(CORR|[ _].*)?|PBP|K_?TRANS|K2|CTH|COV|NEI"
_FAT_MAPS = r"FF|\w*FRACTION\w*|\w*FAT_?FRAC\w*|\w*_FF|PDFF"
_STATISTICAL_MAPS = r"T_?TEST|GLM|STD_DEVIATION|STDDEV_\w+|R_COEFFICIENT|DIVISION"
_OTHER_MAPS = r"VELOCITY|TEMPERATURE|QUANTITY|SCM|TCS"
_SUBTRACTIONS = r"SUB|(\w+[ _])?SUBTRACT\w*"
_PROJECTIONS = r"(CSA |HD )?(MIP|MNIP|MINIP)([_ ].+)?|PROJECTION IMAGE?|PJN|M(AX|IN)[ _]IP|MAXIMUM|MINIMUM|SCREEN SAVE"
_MAPS = (_RELAXATION_AND_FIELD_MAPS, _DIFFUSION_MAPS, _PERFUSION_MAPS, _FAT_MAPS, _STATISTICAL_MAPS, _OTHER_MAPS)
_TYPE_PATTERNS = {
    Kind.PHASE: re.compile(r"P|PHASE|PHASE MAP|P_\w+"),
    Kind.REAL: re.compile(r"R|CR|REAL|R_(IR|SE|FFE)"),
    Kind.IMAGINARY: re.compile(r"I|IMAG|IMAGINARY|I_(IR|SE|FFE)"),
    Kind.MAP: re.compile("|".join(_MAPS)),
    Kind.COMPUTED: re.compile(f"{_SUBTRACTIONS}|{_PROJECTIONS}"),
}
# PERFUSION alone also marks the magnitude images of a bolus or labelling series. Control minus label is PERFUSION
# followed by the technique for Philips, and a derived PERFUSION_ASL for GE. dcm2niix splits values at underscores.
_PERFUSION_SUBTRACTION = re.compile(r"\bPERFUSION (FFE|SE|IR|GRASE|UNSPECIFIED)\b|^DERIVED .*\bPERFUSION ASL\b")
_RF_MAP_COMMENT = re.compile(r"(?i)\b(flip[ _]?angle|fa|b1\+?|rf|b0)[ _-]?map\b")
_MAP_UNITS = re.compile(r"MS|S|HZ|PPM|%|(MILLI|M)?RAD\w*|DEG\w*|.*/S(EC)?")


def kind_from_type(terms: Iterable[str]) -> Kind | None:
    """Classify an image by the values of its ImageType, FrameType or ComplexImageComponent, in upper case and order."""
    terms = list(terms)
    if _PERFUSION_SUBTRACTION.search(" ".join(terms).replace("_", " ")):
        return Kind.COMPUTED
    return next((kind for term in terms for kind, pattern in _TYPE_PATTERNS.items() if pattern.fullmatch(term)), None)


def kind_from_comment(text: str) -> Kind | None:
    """Recognise a map by its ImageComments, which is the only place where Siemens names its RF maps."""
    return Kind.MAP if _RF_MAP_COMMENT.search(text) else None


def kind_from_units(units: Iterable[str]) -> Kind | None:
    """Recognise a map by its RescaleType, in upper case. A magnitude image has no physical unit."""
    return Kind.MAP if any(map(_MAP_UNITS.fullmatch, units)) else None
