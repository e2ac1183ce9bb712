"""Opening DICOM files and reading their attributes, tolerantly."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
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
from coil2coil.formats.names import GZIP

DAMAGED = "the DICOM file is truncated or damaged; export it again"
MAX_INFLATED_BYTES = 2**32
CHUNK = 2**20
SOP_INSTANCE_UID = 0x00080018


def tolerant() -> AbstractContextManager[None]:
    """pydicom parses an attribute when it is first used, so any use of a data set can find it damaged."""
    return parsing(DAMAGED)


def read(source: Path | BytesIO, *, pixels: bool = True, tags: list[str] | None = None) -> Dataset:
    with tolerant(), _open(source) as stream:
        _inflated_size(stream)  # pydicom would inflate a deflated file all at once
        stream.seek(0)
        return _completed(pydicom.dcmread(stream, force=True, stop_before_pixels=not pixels, specific_tags=tags))


def instance_uid(path: Path) -> str:
    """The SOP Instance UID, which stands so early that this takes a fraction of the time that a header does."""
    with tolerant(), _open(path) as stream:
        start = read_partial(stream, stop_when=lambda tag, *_: tag > SOP_INSTANCE_UID, force=True)
        return str(_completed(start).SOPInstanceUID)


def room(path: Path) -> int:
    """The most bytes that the file can hold."""
    with tolerant(), _open(path) as stream:
        return _inflated_size(stream) or path.stat().st_size


def inflated_start(path: Path) -> bytes:
    """The start of the file's attributes, as far as it can be had."""
    with path.open("rb") as stream:
        start = stream.read(CHUNK)
    with suppress(InputError), tolerant(), _open(path) as stream:
        if start.startswith(GZIP):
            return zlib.decompressobj(31).decompress(start, CHUNK)
        return next(_inflated(stream) or iter([start]))
    return start


def borrow(dataset: Dataset) -> Dataset:
    """A caller's data set, as `read` would give it. Adding or removing attributes leaves the caller's as it is."""
    with tolerant():
        meta = FileMetaDataset(dict(getattr(dataset, "file_meta", Dataset()).items()))
        copy = FileDataset("", dict(dataset.items()), file_meta=meta)
        implicit, little = dataset.original_encoding
        copy.set_original_encoding(implicit, little, dataset.original_character_set)
        return _completed(copy)


@contextmanager
def _open(source: Path | BytesIO) -> Iterator[Any]:
    with source.open("rb") if isinstance(source, Path) else source as stream:
        is_packed = stream.read(2) == GZIP
        stream.seek(0)
        yield gzip.GzipFile(fileobj=stream) if is_packed else stream


def _inflated_size(stream: BinaryIO) -> int:
    total = 0
    for chunk in _inflated(stream) or ():
        if (total := total + len(chunk)) > MAX_INFLATED_BYTES:
            raise InputError("it inflates to over the limit of 4 GiB in a file; export it as several files")
    return total


def _inflated(stream: BinaryIO) -> Iterator[bytes] | None:
    """The attributes of a gzipped or deflated file, chunk by chunk. None for any other file."""
    if uid.DeflatedExplicitVRLittleEndian.encode() in stream.read(1024):
        stream.seek(132)
        meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
        if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
            return _deflated_chunks(stream)
    stream.seek(0)
    return iter(partial(stream.read, CHUNK), b"") if isinstance(stream, gzip.GzipFile) else None


def _deflated_chunks(stream: BinaryIO) -> Iterator[bytes]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    while not inflater.eof and (packed := inflater.unconsumed_tail or stream.read(CHUNK)):
        yield inflater.decompress(packed, CHUNK)


def _completed(dataset: Dataset) -> Dataset:
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little = dataset.original_encoding
        explicit = uid.ExplicitVRBigEndian if little is False else uid.ExplicitVRLittleEndian
        dataset.file_meta.add_new("TransferSyntaxUID", "UI", uid.ImplicitVRLittleEndian if implicit else explicit)
    for keyword in ("SOPClassUID", "SOPInstanceUID"):  # anonymisers remove them, and a DICOMDIR has none
        if not dataset.get(keyword):
            dataset.add_new(keyword, "UI", dataset.file_meta.get(f"MediaStorage{keyword}", ""))
    return dataset


def values(value: Any) -> list[Any]:
    """An attribute's values, however many it has. Private text of unknown type arrives as bytes."""
    if isinstance(value, bytes):
        value = value.decode("latin-1").strip("\0 ").split("\\")
    return [item for item in (value if isinstance(value, MultiValue | list) else [value]) if item not in (None, "")]


def terms(value: Any) -> list[str]:
    return [str(item).strip().upper() for item in values(value)]


def numbers(value: Any) -> tuple[float, ...]:
    """An attribute's values as finite numbers; none at all if any is something else."""
    try:
        found = tuple(map(float, values(value)))
    except (TypeError, ValueError):
        return ()
    return found if all(map(isfinite, found)) else ()


def private(dataset: Dataset, group: int, creator: str, element: int) -> Any:
    """A private attribute's value, wherever its creator's block lies; in the first block if creators were removed."""
    owners = {
        tag.element: terms(dataset[tag].value)
        for tag in list(dataset.keys())
        if tag >> 8 == group << 8 and tag.is_private_creator
    }
    for block, owner in owners.items() or [(0x10, [creator.upper()])]:
        if owner == [creator.upper()] and (tag := group << 16 | block << 8 | element) in dataset:
            try:
                return dataset[tag].value
            except BytesLengthException:  # not what the dictionary expects
                return dataset.get_item(tag).value
    return None


class FrameAttributes:
    """One frame's attributes: its own functional groups, then the shared ones, then the top level."""

    def __init__(self, dataset: Dataset, index: int) -> None:
        self.dataset = dataset
        own = (dataset.get("PerFrameFunctionalGroupsSequence") or [])[index : index + 1]
        self.groups = [*own, *(dataset.get("SharedFunctionalGroupsSequence") or [])]

    def item(self, macro: str) -> Dataset | None:
        return next((group.get(macro)[0] for group in self.groups if group.get(macro)), None)

    def get(self, macro: str, keyword: str) -> Any:
        item = self.item(macro)
        return (item if item and keyword in item else self.dataset).get(keyword)

    def numbers(self, macro: str, keyword: str) -> tuple[float, ...]:
        return numbers(self.get(macro, keyword))
