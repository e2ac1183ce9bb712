"""What an image can be other than a magnitude image, and the evidence for it."""

from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    """Images that the denoiser's noise model does not describe. A value is the phrase that users read."""

    PHASE = "a phase image"
    REAL = "a real-part image"
    IMAGINARY = "an imaginary-part image"
    SIGNED = "a signed image, such as a phase, real, imaginary or CT image"
    MAP = "a field or parameter map"
    COMPUTED = "a projection or subtraction"
    NOISE_SCAN = "a noise scan, acquired without RF"
    LABELS = "a mask or label image"
    COLOUR = "a colour image"
    VECTORS = "a colour, vector or tensor image"
    SPECTRUM = "a spectrum, not an image"
    NOT_MR = "not an MR image"


@dataclass(frozen=True)
class Finding:
    """An image's kind, as inferred from its words or values. Its text is the reason that a summary gives."""

    kind: Kind
    evidence: str  # follows "going by"

    def __str__(self) -> str:
        return f"{self.kind}, going by {self.evidence}; `assume_magnitude=True` overrides that"


OURS = "already denoised by coil2coil; `force=True` denoises it again"


def denoised_by_vendor(evidence: str) -> str:
    """The reason for skipping an image that the scanner's own network has denoised."""
    return f"already denoised by the scanner's network, going by {evidence}; `force=True` denoises it again"
