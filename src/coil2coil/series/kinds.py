"""The kinds of image that are not denoised, and the reasons that are given for skipping them."""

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
    """The conclusion that an image is not a magnitude image. As a string, it is the reason to skip it.

    Attributes:
        kind: What the image is.
        evidence: What shows that, as a phrase that follows "going by", such as "its image type".
    """

    kind: Kind
    evidence: str

    @property
    def cause(self) -> str:
        """The kind and the evidence, without the option that overrides them."""
        return f"{self.kind}, going by {self.evidence}"

    def __str__(self) -> str:
        return f"{self.cause}; `assume_magnitude=True` overrides that"


@dataclass(frozen=True)
class VendorDenoising:
    """The evidence that the scanner's own network has denoised an image. As a string, it is the reason to skip it."""

    evidence: str

    @property
    def cause(self) -> str:
        """The evidence, without the option that overrides it."""
        return f"already denoised by the scanner's network, going by {self.evidence}"

    def __str__(self) -> str:
        return f"{self.cause}; `force=True` denoises it again"


ALREADY_DENOISED = "already denoised by coil2coil; `force=True` denoises it again"
"""The reason for skipping one of coil2coil's own outputs."""
