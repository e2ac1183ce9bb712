"""Recognising a file's format without importing a reader."""

import zlib
from contextlib import suppress
from pathlib import Path

NIFTI_ENDINGS = (".nii", ".nii.gz")
DICOM_ENDINGS = (".dcm", ".ima", ".dicom", ".dcm.gz")
WRITTEN_AS_NIFTI = (".mnc", ".mnc.gz", ".par")
VOLUME_FORMATS = {
    **dict.fromkeys(NIFTI_ENDINGS, "nifti"),
    **dict.fromkeys((".mif", ".mif.gz"), "mrtrix"),
    **dict.fromkeys((".mgz", ".mgh"), "mgh"),
    **dict.fromkeys((".mnc", ".mnc.gz"), "minc"),
    ".hdr": "analyze",
    ".par": "parrec",
    **dict.fromkeys((".nrrd", ".nhdr"), "nrrd"),
    **dict.fromkeys((".mha", ".mhd"), "metaimage"),
}
"""Each ending's module in this folder."""
SECOND_PARTS = {".hdr": ".img", ".par": ".rec", ".nhdr": ".raw", ".mhd": ".raw", ".cfl": ".hdr"}
BRUKER_DATA = ("2dseq", "fid", "rawdata.job0")
GZIP = b"\x1f\x8b"


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(NIFTI_ENDINGS)


def is_cfl(path: Path) -> bool:
    return path.suffix == ".cfl"


def is_bruker_image(path: Path) -> bool:
    return path.name == "2dseq"


def is_volume_file(path: Path) -> bool:
    """BART and other programs have .hdr and .par files too."""
    ending = split_ending(path.name)[1].lower()
    if ending in (".hdr", ".par"):
        return parts(path)[1].exists()
    return ending in VOLUME_FORMATS or is_bruker_image(path)


def is_gzip_name(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def is_dicom(path: Path) -> bool:
    """By content: the standard's prefix, or, in a file saved without one, a first element of group 0002 or 0008."""
    if path.name in BRUKER_DATA:  # bare integers, of which the first can look like a tag
        return False
    with path.open("rb") as stream:
        start = stream.read(4096)
    if start.startswith(GZIP):
        with suppress(zlib.error):
            start = zlib.decompressobj(31).decompress(start, 132)
    return start[128:132] == b"DICM" or (
        len(start) >= 132 and start[:2] in (b"\2\0", b"\10\0") and start[2:4] in _FIRST
    )


def parts(path: Path) -> list[Path]:
    """The file, and the one that holds its data if the format has two."""
    second = SECOND_PARTS.get(path.suffix.lower())
    return [path, path.with_suffix(second.upper() if path.suffix.isupper() else second)] if second else [path]


def first_part(path: Path) -> Path:
    """The file that stands for a pair, from either of them."""
    endings = (ending.upper() if path.suffix.isupper() else ending for ending in SECOND_PARTS)
    firsts = (path.with_suffix(ending) for ending in endings if path.suffix)
    return next((first for first in firsts if parts(first)[1] == path and first.is_file()), path)


def split_ending(name: str) -> tuple[str, str]:
    """("scan", ".nii.gz") for "scan.nii.gz". Dots in a name with no known ending are part of the name."""
    length = max(
        (len(end) for end in (*VOLUME_FORMATS, *DICOM_ENDINGS, ".cfl") if name.lower().endswith(end)), default=0
    )
    return name[: len(name) - length], name[len(name) - length :]


_FIRST = {bytes([element, 0]) for element in (0x00, 0x01, 0x02, 0x05, 0x06, 0x08, 0x12, 0x16)}
