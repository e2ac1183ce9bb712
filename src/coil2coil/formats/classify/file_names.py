"""Classifying an image by its file name or its DICOM series description."""

import re

from coil2coil.formats import bids
from coil2coil.formats.file_types import split_ending
from coil2coil.series.kinds import Kind

BIDS_PARTS = {"phase": Kind.PHASE, "real": Kind.REAL, "imag": Kind.IMAGINARY}
_SUFFIXES_BY_KIND = {
    Kind.MAP: "T1map T2map T2starmap R1map R2map R2starmap PDmap MTRmap MTsat T1rho MWFmap MTVmap Chimap S0map M0map "
    "TB1map RB1map fieldmap ADC expADC FA colFA cbv",
    Kind.PHASE: "phase phase1 phase2 phasediff",
    Kind.NOISE_SCAN: "noRF",
    Kind.LABELS: "mask defacemask dseg probseg",
    Kind.SPECTRUM: "svs mrsi unloc mrsref",
    Kind.NOT_MR: "pet",
}
BIDS_SUFFIXES = {suffix: kind for kind, suffixes in _SUFFIXES_BY_KIND.items() for suffix in suffixes.split()}
"""The NIfTI suffixes of the BIDS 1.11 schema that name no magnitude image. A test holds this against the schema."""

# A name says what a file holds by its last word, as dcm2niix, FSL and the scanners write them. "In phase" and
# "arterial phase" are magnitude images, and so are the scans called "field map" or "fmap", from which a map is made.
_TIMINGS = ("in", "out", "of", "opp", "opposed", "arterial", "venous", "portal", "delayed", "late")
_NOT_A_TIMING = "".join(rf"(?<!\b{word} )" for word in _TIMINGS)
_LAST_WORDS = {
    Kind.PHASE: rf"{_NOT_A_TIMING}(ph|pha|phase ?\d*|phasediff)",
    Kind.REAL: r"(?<= )real",
    Kind.IMAGINARY: r"imag|imaginary",
    Kind.MAP: r"(?<!field )(?!fmap)\w*maps?(hz)?|e?adc|expadc|fa|colfa|md|kurtosis|qsm|mtr|mtsat|mwf|pdff"
    r"|(rel|r)?(cbf|cbv|mtt)|ttp|tmax|ktrans|kep|[tzf]stat\d*",
    Kind.COMPUTED: r"subtraction|subtracted|deltam|mip|minip",
    Kind.NOISE_SCAN: r"no ?rf|noise ?scan",
    Kind.LABELS: r"(brain|deface|lesion)?masks?|(d|a|prob)?seg|segmentations?|labels?|pve \d",
}
# Converters put the series number after the protocol's name. A field map's source images are named so too.
_SERIES_NUMBER = re.compile(r"(?i)((?<!field)(?<!b0)(?<!b0_)maps?|adc)[_-]\d+$")
_DIFFUSION_MAP = re.compile(r"(?i)(?<![a-z])(e?adc|diffusion coef\w*|fractional aniso\w*)(?![a-z])")


def kind_from_file_name(name: str, *, has_image_type: bool = False) -> Kind | None:
    """Classify a file by its BIDS entities and suffix where they decide, and otherwise by its last word.

    Args:
        has_image_type: Whether a sidecar gives the image's type. "T1map_5" may be a map or the images that it was
            fitted to, and counts as the map unless there is an image type to tell them apart.
    """
    entities = bids.entities(name)
    suffix = entities["suffix"]
    if entities.get("part") in BIDS_PARTS:
        return BIDS_PARTS[entities["part"]]
    if suffix == "MTR" and "mt" in entities:  # the scans with and without the pulse, not their ratio
        return None
    if suffix in ("TB1TFL", "TB1RFM"):  # Siemens's sequences give an anatomical image and a flip angle map
        return None if entities.get("acq", "").startswith("anat") else Kind.MAP
    if "sub" in entities and suffix in BIDS_SUFFIXES:
        return BIDS_SUFFIXES[suffix]
    stem = split_ending(name)[0]
    return _kind_from_last_word(stem if has_image_type else _SERIES_NUMBER.sub(r"\1", stem))


def kind_from_description(description: str, *, is_derived: bool) -> Kind | None:
    """Classify a series by its SeriesDescription, the only place where many workstations say what they computed.

    An original series is named after its protocol, so the source images of "T1 map" have that name too. A description
    therefore marks a map or a subtraction only if the series `is_derived`.
    """
    kind = Kind.MAP if is_derived and _DIFFUSION_MAP.search(description) else _kind_from_last_word(description)
    is_computed = is_derived and kind in (Kind.MAP, Kind.COMPUTED)
    return kind if is_computed or kind is Kind.NOISE_SCAN else None


def _kind_from_last_word(text: str) -> Kind | None:
    """Match the last word or words of a text against `_LAST_WORDS`, taking any punctuation for a space."""
    words = re.sub(r"[\W_]+", " ", text.lower()).strip()
    return next((kind for kind, pattern in _LAST_WORDS.items() if re.search(rf"\b({pattern})$", words)), None)
