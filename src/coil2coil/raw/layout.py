"""What the user states about a raw file. None means: infer it."""

from dataclasses import dataclass
from pathlib import Path

from coil2coil.errors import InputError

AXES = ("volume", "slice", "z", "coil", "x", "y")
AXES_EXAMPLE = '`axes=("slice", "coil", "x", "y")`'
DOMAINS = ("kspace", "images")


@dataclass(frozen=True)
class Layout:
    variable: str | None = None
    axes: tuple[str, ...] | None = None  # one of AXES for each axis; `z` is a slice axis that is Fourier-encoded
    domain: str | None = None
    line_order: Path | str | None = None  # a text file that gives each readout's line, and perhaps its volume
    sequence: Path | str | None = None  # the Pulseq file that the scan was acquired with

    @property
    def files(self) -> list[Path]:
        return [Path(path) for path in (self.line_order, self.sequence) if path is not None]

    def __post_init__(self) -> None:
        if self.domain not in (None, *DOMAINS):
            raise InputError(f"`domain` is {' or '.join(DOMAINS)}, not {self.domain}")
        if self.line_order is not None and not Path(self.line_order).is_file():
            raise InputError(f"`line_order` takes a text file, and there is no file {self.line_order}")
        if self.sequence is not None and not Path(self.sequence).is_file():
            raise InputError(f"`sequence` takes a Pulseq file, and there is no file {self.sequence}")
        if self.line_order is not None and self.sequence is not None:
            raise InputError("`line_order` and `sequence` both state the order of the readouts; give one of them")
        if self.axes is not None:
            names = set(self.axes)
            if len(names) < len(self.axes) or not {"x", "y"} <= names <= set(AXES) or {"slice", "z"} <= names:
                raise InputError(
                    "`axes` names each axis once, in order, from x, y, coil, slice (or z, in 3D k-space) and volume; "
                    f"for example {AXES_EXAMPLE}"
                )
