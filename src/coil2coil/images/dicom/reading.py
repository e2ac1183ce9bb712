"""Opening DICOM files and reading their attributes, tolerantly."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from math import isfinite
from pathlib import Path
from typing import Any

import pydicom
from pydicom import config, uid
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue

from coil2coil.errors import InputError

DAMAGED = "the DICOM file is truncated or damaged; export it again"


@contextmanager
def tolerant() -> Iterator[None]:
    """Accept the small faults of real headers, and word the others without quoting them: they may name a patient."""
    before, config.convert_wrong_length_to_UN = config.convert_wrong_length_to_UN, True
    try:
        with warnings.catch_warnings(action="ignore"), config.disable_value_validation():
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise InputError(DAMAGED) from error
    finally:
        config.convert_wrong_length_to_UN = before


def read(path: Path, *, pixels: bool = True) -> Dataset:
    dataset = pydicom.dcmread(path, force=True, stop_before_pixels=not pixels)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    for keyword in ("SOPClassUID", "SOPInstanceUID"):  # anonymisers remove them, and a DICOMDIR has none
        if not dataset.get(keyword):
            setattr(dataset, keyword, dataset.file_meta.get(f"MediaStorage{keyword}", ""))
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
        if owner == [creator.upper()] and (found := dataset.get(group << 16 | block << 8 | element)):
            return found.value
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
