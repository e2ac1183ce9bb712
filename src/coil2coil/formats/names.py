"""Recognising a file's format without importing a reader."""

from pathlib import Path

NIFTI_ENDINGS = (".nii", ".nii.gz")
DICOM_ENDINGS = (".dcm", ".ima", ".dicom")


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(NIFTI_ENDINGS)


def is_gzip_name(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def is_dicom(path: Path) -> bool:
    """By content: the standard's prefix, or, in a file saved without one, a first element of group 0002 or 0008."""
    with path.open("rb") as stream:
        start = stream.read(132)
    return start[128:] == b"DICM" or (len(start) == 132 and start[:2] in (b"\2\0", b"\10\0") and start[2:4] in _FIRST)


def split_ending(name: str) -> tuple[str, str]:
    """("scan", ".nii.gz") for "scan.nii.gz". Dots in a name with no known ending are part of the name."""
    length = max((len(ending) for ending in NIFTI_ENDINGS + DICOM_ENDINGS if name.lower().endswith(ending)), default=0)
    return name[: len(name) - length], name[len(name) - length :]


_FIRST = {bytes([element, 0]) for element in (0x00, 0x01, 0x02, 0x05, 0x06, 0x08, 0x12, 0x16)}
