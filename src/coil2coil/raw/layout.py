"""What the user states about a raw file. None means: infer it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from coil2coil.errors import InputError

AXES = ("volume", "slice", "z", "coil", "x", "y")
AXES_EXAMPLE = '`axes=("slice", "coil", "x", "y")`'
DOMAINS = ("kspace", "images")
_FILES = {
    "line_order": "a text file",
    "sequence": "a Pulseq file",
    "reference_lines": "a .npy or .cfl file",
    "noise_samples": "a .npy or .cfl file",
}


def spelled_axes(names: Iterable[str]) -> str:
    """The option as a message quotes it."""
    return "`axes=({})`".format(", ".join(f'"{name}"' for name in names))


def sequence_beside(scan: Path) -> Path | None:
    """The Pulseq file with the scan's name. Without the pulseq extra, a scan is read by its own counters."""
    sequence = scan.with_suffix(".SEQ" if scan.suffix.isupper() else ".seq")
    return sequence if sequence.is_file() and find_spec("pypulseq") else None


@dataclass(frozen=True)
class Layout:
    variable: str | None = None
    axes: tuple[str, ...] | None = None  # one of AXES for each axis; `z` is a slice axis that is Fourier-encoded
    domain: str | None = None
    line_order: Path | str | None = None  # a text file that gives each readout's line, and perhaps its volume
    sequence: Path | str | None = None  # the Pulseq file that the scan was acquired with
    reference_lines: Path | str | None = None  # a bare array's calibration lines, as .npy or .cfl
    noise_samples: Path | str | None = None  # a bare array's noise, as .npy or .cfl
    voxel_size: tuple[float, ...] | None = None  # of a bare array, mm: along x, along y, and from slice to slice
    separate_averages: bool = False  # whether averages become volumes of their own

    @property
    def files(self) -> list[Path]:
        return [Path(getattr(self, name)) for name in _FILES if getattr(self, name) is not None]

    def absolute(self) -> "Layout":
        """With its files named so that a process in another folder finds them."""
        paths: dict[str, Any] = {name: Path(path).absolute() for name in _FILES if (path := getattr(self, name))}
        return replace(self, **paths)

    def with_sequence_beside(self, scan: Path) -> "Layout":
        """With the Pulseq file that has the scan's name, unless an order is stated."""
        return self if self.line_order or self.sequence else replace(self, sequence=sequence_beside(scan))

    def __post_init__(self) -> None:
        if self.domain not in (None, *DOMAINS):
            raise InputError(f"`domain` is {' or '.join(DOMAINS)}, not {self.domain}")
        for name, kind in _FILES.items():
            if (path := getattr(self, name)) is not None and not Path(path).is_file():
                raise InputError(f"`{name}` takes {kind}, and there is no file {path}")
        if self.line_order is not None and self.sequence is not None:
            raise InputError("`line_order` and `sequence` both state the order of the readouts; give one of them")
        if self.axes is not None:
            names = set(self.axes)
            if len(names) < len(self.axes) or not {"x", "y"} <= names <= set(AXES) or {"slice", "z"} <= names:
                raise InputError(
                    "`axes` names each axis once, in order, from x, y, coil, slice (or z, in 3D k-space) and volume; "
                    f"for example {AXES_EXAMPLE}"
                )
