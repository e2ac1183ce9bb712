"""Recognising a file's format from its name or its first bytes, without importing a reader."""

import struct
import zlib
from contextlib import suppress
from pathlib import Path

NIFTI_ENDINGS = (".nii", ".nii.gz")
DICOM_ENDINGS = (".dcm", ".ima", ".dicom", ".dcm.gz")
WRITTEN_AS_NIFTI = (".mnc", ".mnc.gz", ".par")
VOLUME_FORMATS = {
    **dict.fromkeys(NIFTI_ENDINGS, "coil2coil.formats.volumes.nifti"),
    **dict.fromkeys((".mif", ".mif.gz"), "coil2coil.formats.volumes.mrtrix"),
    **dict.fromkeys((".mgz", ".mgh"), "coil2coil.formats.volumes.mgh"),
    **dict.fromkeys((".mnc", ".mnc.gz"), "coil2coil.formats.volumes.minc"),
    ".hdr": "coil2coil.formats.volumes.analyze",
    ".par": "coil2coil.formats.volumes.parrec",
    **dict.fromkeys((".nrrd", ".nhdr"), "coil2coil.formats.volumes.nrrd"),
    **dict.fromkeys((".mha", ".mhd"), "coil2coil.formats.volumes.metaimage"),
}
"""The module that reads each ending. It has a class `File`, and is imported only when it is needed."""
SECOND_PARTS = {".hdr": ".img", ".par": ".rec", ".nhdr": ".raw", ".mhd": ".raw", ".cfl": ".hdr"}
"""For each format that consists of two files, the ending of the second by that of the first."""
BRUKER_DATA = ("2dseq", "fid", "rawdata.job0")
GZIP = b"\x1f\x8b"
"""The first two bytes of a gzip file (RFC 1952)."""
GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS
"""Tells zlib to expect a gzip header."""
MIN_GZIP_READ_BYTES = 4096
"""At least this much of a gzip file is read, to get past its header and its first block's code tables."""
DICOM_PREAMBLE_BYTES, DICOM_PREFIX_BYTES = 128, 132
"""A DICOM file begins with a preamble of any content, and then "DICM" (DICOM PS3.10, 7.1)."""
_FIRST_DICOM_TAGS = {
    struct.pack("<HH", group, element)
    for group in (0x0002, 0x0008)
    for element in (0x00, 0x01, 0x02, 0x05, 0x06, 0x08, 0x12, 0x16)
}
"""The tags with which a little-endian data set can begin when it was saved without that prefix."""


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(NIFTI_ENDINGS)


def is_cfl(path: Path) -> bool:
    return path.suffix == ".cfl"


def is_bruker_image(path: Path) -> bool:
    return path.name == "2dseq"


def is_volume_file(path: Path) -> bool:
    """Whether a file is NIfTI or another format of whole volumes, going by its name.

    BART and other programs have .hdr and .par files too, so those count only if their data file lies beside them.
    """
    ending = split_ending(path.name)[1].lower()
    if ending in (".hdr", ".par"):
        return parts(path)[1].exists()
    return ending in VOLUME_FORMATS or is_bruker_image(path)


def is_gzip_name(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def is_dicom(path: Path) -> bool:
    """Whether a file begins as DICOM does. Its name says nothing, since many scanners write no ending."""
    if path.name in BRUKER_DATA:  # bare integers, of which the first can look like a tag
        return False
    start = read_start(path, DICOM_PREFIX_BYTES)
    if len(start) < DICOM_PREFIX_BYTES:
        return False
    return start[DICOM_PREAMBLE_BYTES:] == b"DICM" or start[:4] in _FIRST_DICOM_TAGS


def read_start(path: Path, n_bytes: int) -> bytes:
    """Return up to `n_bytes` from the start of a file, inflated if it is gzipped and its start is sound."""
    with path.open("rb") as stream:
        start = stream.read(max(n_bytes, MIN_GZIP_READ_BYTES))
    if start.startswith(GZIP):
        with suppress(zlib.error):
            return zlib.decompressobj(GZIP_WINDOW_BITS).decompress(start, n_bytes)
    return start[:n_bytes]


def parts(path: Path) -> list[Path]:
    """Return the file and, if its format consists of two, the second file, whose ending has the same case."""
    second = SECOND_PARTS.get(path.suffix.lower())
    return [path, with_ending(path, second)] if second else [path]


def first_part(path: Path) -> Path:
    """Return the file that stands for a pair, such as the .hdr for an .img. Any other file stands for itself."""
    if path.suffix:
        for ending in SECOND_PARTS:
            first = with_ending(path, ending)
            if parts(first)[1] == path and first.is_file():
                return first
    return path


def with_ending(path: Path, ending: str) -> Path:
    """Replace a path's suffix by `ending`, in upper case if the suffix was."""
    return path.with_suffix(ending.upper() if path.suffix.isupper() else ending)


def split_ending(name: str) -> tuple[str, str]:
    """Split "scan.nii.gz" into "scan" and ".nii.gz". A name with no known image ending is returned whole, with ""."""
    known_endings = (*VOLUME_FORMATS, *DICOM_ENDINGS, ".cfl")
    ending_length = max((len(ending) for ending in known_endings if name.lower().endswith(ending)), default=0)
    stem_length = len(name) - ending_length
    return name[:stem_length], name[stem_length:]
