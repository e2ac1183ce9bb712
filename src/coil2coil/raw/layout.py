"""`Layout`: what the user states about a raw file that does not describe itself."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from coil2coil.errors import InputError

AXES = ("volume", "slice", "z", "coil", "x", "y")
AXES_EXAMPLE = '`axes=("slice", "coil", "x", "y")`'
_FILES = {
    "line_order": "a text file",
    "sequence": "a Pulseq file",
    "reference_lines": "a .npy or .cfl file",
    "noise_samples": "a .npy or .cfl file",
}


class Domain(StrEnum):
    """What a bare array holds."""

    KSPACE = "kspace"
    IMAGES = "images"


def spelled_axes(names: Iterable[str]) -> str:
    """Spell the `axes` option with these names, as a message quotes it."""
    return "`axes=({})`".format(", ".join(f'"{name}"' for name in names))


def sequence_beside(scan: Path) -> Path | None:
    """Find the Pulseq file with the scan's name. Without the pulseq extra, a scan is read by its own counters."""
    sequence = scan.with_suffix(".SEQ" if scan.suffix.isupper() else ".seq")
    return sequence if sequence.is_file() and find_spec("pypulseq") else None


@dataclass(frozen=True)
class Layout:
    """What a raw file does not say about itself. Whatever is None is inferred from the data.

    Attributes:
        variable: The name of the array that holds the coil data, in a file with several.
        axes: The name of each axis of a bare array, in order: "x", "y", "coil", "slice", "volume", or "z" for a slice
            axis that is Fourier-encoded. Axes of length 1 may be left out.
        domain: What a bare array holds: "kspace" or "images".
        line_order: A text file with a row for each readout: its line, perhaps its echo, and perhaps its direction.
        sequence: The Pulseq file that the scan was acquired with.
        reference_lines: A bare array's separate calibration lines, as a .npy or .cfl file.
        noise_samples: Noise of every coil of a bare array, as a .npy or .cfl file.
        voxel_size: A bare array's voxel size in millimetres: along x, along y, and from slice to slice.
        separate_averages: Whether the scan's averages become volumes of their own.
    """

    variable: str | None = None
    axes: tuple[str, ...] | None = None
    domain: str | None = None
    line_order: Path | str | None = None
    sequence: Path | str | None = None
    reference_lines: Path | str | None = None
    noise_samples: Path | str | None = None
    voxel_size: tuple[float, ...] | None = None
    separate_averages: bool = False

    @property
    def files(self) -> list[Path]:
        """The files that the layout names."""
        return [Path(getattr(self, name)) for name in _FILES if getattr(self, name) is not None]

    def absolute(self) -> "Layout":
        """Make its paths absolute, so that a process in another folder finds the files."""
        paths: dict[str, Any] = {name: Path(path).absolute() for name in _FILES if (path := getattr(self, name))}
        return replace(self, **paths)

    def with_sequence_beside(self, scan: Path) -> "Layout":
        """Add the Pulseq file that has the scan's name, unless an order is stated already."""
        return self if self.line_order or self.sequence else replace(self, sequence=sequence_beside(scan))

    def __post_init__(self) -> None:
        if self.domain not in (None, *Domain):
            raise InputError(f"`domain` is {' or '.join(Domain)}, not {self.domain}")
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
