"""Opening DICOM files as people really save them, and reading attributes that may be missing or malformed."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, partial
from io import BytesIO
from math import isfinite
from pathlib import Path
from typing import Any, BinaryIO

import pydicom
from pydicom import uid
from pydicom.dataset import Dataset, FileDataset, FileMetaDataset
from pydicom.errors import BytesLengthException
from pydicom.filereader import read_dataset, read_partial
from pydicom.multival import MultiValue

from coil2coil.errors import InputError, parsing
from coil2coil.formats.dicom.private_tags import PrivateTag
from coil2coil.formats.file_types import DICOM_PREFIX_BYTES, GZIP, read_start

DAMAGED = "the DICOM file is truncated or damaged; export it again"
MAX_INFLATED_BYTES = 2**32
CHUNK_BYTES = 2**20
META_SEARCH_BYTES = 1024
"""A file's transfer syntax stands within this many bytes of its start."""
SOP_INSTANCE_UID_TAG = 0x00080018
FILE_META_GROUP = 0x0002
FIRST_PRIVATE_BLOCK = 0x10


def reporting_damage() -> AbstractContextManager[None]:
    """Return a context in which any error of pydicom's becomes an InputError that says the file is damaged.

    pydicom parses an attribute when it is first used, so any use of a data set can find damage, and not only `read`.
    """
    return parsing(DAMAGED)


def read(source: Path | BytesIO, *, pixels: bool = True, tags: list[str] | None = None) -> Dataset:
    """Read a DICOM object, which may be gzipped or lack its preamble and file meta information.

    Args:
        pixels: Whether to read the pixel data too.
        tags: The keywords of the only attributes to read.
    """
    with reporting_damage(), _open(source) as stream:
        _inflated_size(stream)  # checks the limit, since pydicom would inflate a deflated file all at once
        stream.seek(0)
        dataset = pydicom.dcmread(stream, force=True, stop_before_pixels=not pixels, specific_tags=tags)
        return _with_required_uids(dataset)


def instance_uid(path: Path) -> str:
    """Read only a file's SOPInstanceUID, which stands so early that this is much quicker than reading the header."""
    with reporting_damage(), _open(path) as stream:
        start = read_partial(stream, stop_when=lambda tag, *_: tag > SOP_INSTANCE_UID_TAG, force=True)
        return str(_with_required_uids(start).SOPInstanceUID)


def max_content_bytes(path: Path) -> int:
    """Return the most bytes that a file's object can hold: its size, after inflating if it is gzipped or deflated."""
    with reporting_damage(), _open(path) as stream:
        return _inflated_size(stream) or path.stat().st_size


def inflated_start(path: Path) -> bytes:
    """Return the first bytes of a file's attributes, inflated if possible, without parsing them."""
    with suppress(InputError), reporting_damage(), _open(path) as stream:
        if not isinstance(stream, gzip.GzipFile) and (chunks := _inflated(stream)):
            return next(chunks)
    return read_start(path, CHUNK_BYTES)


def shallow_copy(dataset: Dataset) -> Dataset:
    """Make a shallow copy of a caller's data set, completed as `read` would complete it.

    Attributes can be added to the copy or removed from it without changing the caller's.
    """
    with reporting_damage():
        meta = FileMetaDataset(dict(getattr(dataset, "file_meta", Dataset()).items()))
        copy = FileDataset("", dict(dataset.items()), file_meta=meta)
        implicit, little = dataset.original_encoding
        copy.set_original_encoding(implicit, little, dataset.original_character_set)
        return _with_required_uids(copy)


@contextmanager
def _open(source: Path | BytesIO) -> Iterator[Any]:
    """Open a file or a buffer for reading, through gzip if its first bytes call for that."""
    with source.open("rb") if isinstance(source, Path) else source as stream:
        is_gzipped = stream.read(2) == GZIP
        stream.seek(0)
        yield gzip.GzipFile(fileobj=stream) if is_gzipped else stream


def _inflated_size(stream: BinaryIO) -> int:
    """Count the bytes that a gzipped or deflated file inflates to, and refuse too many. Any other file gives 0."""
    total = 0
    for chunk in _inflated(stream) or ():
        total += len(chunk)
        if total > MAX_INFLATED_BYTES:
            raise InputError("it inflates to over the limit of 4 GiB in a file; export it as several files")
    return total


def _inflated(stream: BinaryIO) -> Iterator[bytes] | None:
    """Return the inflated content of a gzipped or deflated file in chunks, or None for any other file."""
    if uid.DeflatedExplicitVRLittleEndian.encode() in stream.read(META_SEARCH_BYTES):
        stream.seek(DICOM_PREFIX_BYTES)
        meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != FILE_META_GROUP)
        if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
            return _deflated_chunks(stream)
    stream.seek(0)
    return iter(partial(stream.read, CHUNK_BYTES), b"") if isinstance(stream, gzip.GzipFile) else None


def _deflated_chunks(stream: BinaryIO) -> Iterator[bytes]:
    """Inflate the data set of the Deflated transfer syntax, which has no zlib header (DICOM PS3.5, A.5)."""
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    while not inflater.eof and (packed := inflater.unconsumed_tail or stream.read(CHUNK_BYTES)):
        yield inflater.decompress(packed, CHUNK_BYTES)


def _with_required_uids(dataset: Dataset) -> Dataset:
    """Supply a missing transfer syntax from the actual encoding, and missing SOP UIDs from the file meta."""
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little = dataset.original_encoding
        explicit = uid.ExplicitVRBigEndian if little is False else uid.ExplicitVRLittleEndian
        dataset.file_meta.add_new("TransferSyntaxUID", "UI", uid.ImplicitVRLittleEndian if implicit else explicit)
    for keyword in ("SOPClassUID", "SOPInstanceUID"):  # anonymisers remove them, and a DICOMDIR has none
        if not dataset.get(keyword):
            dataset.add_new(keyword, "UI", dataset.file_meta.get(f"MediaStorage{keyword}", ""))
    return dataset


def values(value: Any) -> list[Any]:
    """Return an attribute's values as a list, without empty ones. Private text of unknown type arrives as bytes."""
    if isinstance(value, bytes):
        value = value.decode("latin-1").strip("\0 ").split("\\")
    items = value if isinstance(value, MultiValue | list) else [value]
    return [item for item in items if item not in (None, "")]


def terms(value: Any) -> list[str]:
    """Return an attribute's values as stripped strings in upper case, as the standard's defined terms are written."""
    return [str(item).strip().upper() for item in values(value)]


def numbers(value: Any) -> tuple[float, ...]:
    """Return an attribute's values as finite numbers, or an empty tuple if any of them is something else."""
    try:
        found = tuple(map(float, values(value)))
    except (TypeError, ValueError):
        return ()
    return found if all(map(isfinite, found)) else ()


def first_number(value: Any) -> float | None:
    """Return the first of an attribute's `numbers`, or None if it has none."""
    return next(iter(numbers(value)), None)


def first_integer(value: Any) -> int | None:
    """Return the first of an attribute's `numbers` as an integer, or None if it has none."""
    return next(map(int, numbers(value)), None)


def private(dataset: Dataset, wanted: PrivateTag) -> Any:
    """Return a private attribute's value, or None if it is absent.

    The attribute lies in whichever block of its group its creator has reserved (DICOM PS3.5, 7.8.1). If an anonymiser
    has removed all the group's creators, the first block is tried, which is where scanners put it.
    """
    creator = [wanted.creator.upper()]
    creator_tags = sorted(_creator_tags(wanted.group).intersection(dataset.keys()))
    creator_of_block = {tag & 0xFF: terms(dataset[tag].value) for tag in creator_tags}
    for block, owner in (creator_of_block or {FIRST_PRIVATE_BLOCK: creator}).items():
        tag = wanted.group << 16 | block << 8 | wanted.element
        if owner == creator and tag in dataset:
            try:
                return dataset[tag].value
            except BytesLengthException:  # the value is not of the type that pydicom's dictionary expects
                return dataset.get_item(tag).value
    return None


@cache
def _creator_tags(group: int) -> frozenset[int]:
    """Return the tags (gggg,0010) to (gggg,00FF), which reserve the blocks of a private group."""
    return frozenset(group << 16 | block for block in range(FIRST_PRIVATE_BLOCK, 0x100))


class FrameAttributes:
    """Looks up the attributes of one frame, in the same way for classic and for multi-frame images.

    An Enhanced image keeps its attributes in functional group macros, which are sequences of one item (DICOM PS3.3,
    C.7.6.16). The frame's own groups are searched first, then the shared groups, and then the top level.
    """

    def __init__(self, dataset: Dataset, index: int) -> None:
        self.dataset = dataset
        per_frame = dataset.get("PerFrameFunctionalGroupsSequence") or []
        shared = dataset.get("SharedFunctionalGroupsSequence") or []
        self.groups = [*per_frame[index : index + 1], *shared]

    def item(self, macro: str) -> Dataset | None:
        """Return the item of the functional group with this sequence keyword, or None if there is none."""
        return next((group.get(macro)[0] for group in self.groups if group.get(macro)), None)

    def get(self, macro: str, keyword: str) -> Any:
        """Return an attribute's value from a functional group, or else from the top level."""
        item = self.item(macro)
        return (item if item and keyword in item else self.dataset).get(keyword)

    def numbers(self, macro: str, keyword: str) -> tuple[float, ...]:
        """Return an attribute's values as finite numbers, or an empty tuple."""
        return numbers(self.get(macro, keyword))

    def number(self, macro: str, keyword: str) -> float | None:
        """Return an attribute's first value as a number, or None if it has none."""
        return first_number(self.get(macro, keyword))
