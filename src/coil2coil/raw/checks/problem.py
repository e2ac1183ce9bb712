"""What a check reports, and the problems that several readers can find in a header."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """Something that is wrong with raw data, and what the user can do about it. As text, it is both in one line."""

    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}"


USE_SCANNER_IMAGES = "denoise the scanner's images instead"
STATE_LINE_ORDER = "give its Pulseq file with `sequence`, or state each readout's line and echo with `line_order`"

EPI = Problem("an EPI scan, which needs its own ghost correction", USE_SCANNER_IMAGES)
NON_CARTESIAN = Problem("a non-Cartesian scan, which cannot be reconstructed here", USE_SCANNER_IMAGES)
MULTI_SLICE = Problem("a simultaneous multi-slice scan, whose slices overlap", USE_SCANNER_IMAGES)
