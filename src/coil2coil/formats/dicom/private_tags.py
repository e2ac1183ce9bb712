"""The vendors' private attributes that are read, by name."""

from typing import NamedTuple


class PrivateTag(NamedTuple):
    """A private attribute (gggg,xxee), whose block xx is the one that its creator reserves (DICOM PS3.5, 7.8.1)."""

    group: int
    creator: str
    element: int


SIEMENS_MOSAIC_SLICES = PrivateTag(0x0019, "SIEMENS MR HEADER", 0x0A)
SIEMENS_B_VALUE = PrivateTag(0x0019, "SIEMENS MR HEADER", 0x0C)
SIEMENS_COIL = PrivateTag(0x0051, "SIEMENS MR HEADER", 0x0F)
SIEMENS_CSA_IMAGE_HEADER = PrivateTag(0x0029, "SIEMENS CSA HEADER", 0x10)
SIEMENS_XA_COIL = PrivateTag(0x0021, "SIEMENS MR SDI 02", 0x4F)
SIEMENS_XA_IMAGE_TYPE = PrivateTag(0x0021, "SIEMENS MR SDI 02", 0x75)
SIEMENS_XA_FRAME_SEQUENCE = PrivateTag(0x0021, "SIEMENS MR SDI 02", 0xFE)

GE_COMPLEX_COMPONENT = PrivateTag(0x0043, "GEMS_PARM_01", 0x2F)
GE_DIFFUSION_VALUES = PrivateTag(0x0043, "GEMS_PARM_01", 0x39)  # the first is the b-value
GE_NETWORK_STRENGTH = PrivateTag(0x0043, "GEMS_PARM_01", 0xCA)  # such as 0.75\High

UIH_GRID_SLICES = PrivateTag(0x0065, "Image Private Header", 0x50)
UIH_GRID_SEQUENCE = PrivateTag(0x0065, "Image Private Header", 0x51)

PHILIPS_GROUP = 0x2005
PHILIPS_ACCELERATION_ELEMENTS = (0x0E, 0x0F, 0x10)
"""The last names the acceleration technique. The others are private sequences, in which it may be nested."""
