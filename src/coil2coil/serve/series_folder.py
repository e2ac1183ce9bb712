"""One series in the spool: its instances, and what is known of it.

What is known stands in empty marker files in the hidden folder `.state`, so that it moves with the instances:

    denoised          its outputs have been queued, and nothing has arrived since
    accepted          the operator has asked for it to be denoised although it may not be whole
    NAME.missing      this instance was refused or cut off, and has not come since
    ID.current        the transfer ID has not ended, and was last sending this series
    ID.earlier        the transfer ID has not ended, and has gone on to another series
    N.attempt         denoising began and did not end
"""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from coil2coil.files import sync
from coil2coil.hashing import digest

STATE = ".state"
PHASE = "phase"
ID_LENGTH, NAME_LENGTH = 12, 20
"""The hexadecimal digits in a series' ID and in the name of a file or folder. Both are stored in the spool."""


class Marker(StrEnum):
    """The kinds of marker file, which the module's docstring explains. The values are their names on disk."""

    DENOISED = "denoised"
    ACCEPTED = "accepted"
    MISSING = "missing"
    CURRENT = "current"
    EARLIER = "earlier"
    ATTEMPT = "attempt"


@dataclass(frozen=True)
class SeriesFolder:
    """The folder of one series in the spool. All its state is on disk, so this is only a path with methods."""

    path: Path

    @property
    def holds_phase(self) -> bool:
        """Whether it is the study's folder of phase images, which are not denoised but may be drawn on."""
        return self.path.name == PHASE

    @property
    def phase(self) -> "SeriesFolder":
        """The folder of the phase images of this series' study."""
        return SeriesFolder(self.path.parent / PHASE)

    @property
    def id(self) -> str:
        """The series' name in the log and in `serve status`."""
        return digest(study=self.path.parent.name, series=self.path.name)[:ID_LENGTH]

    def instances(self) -> list[Path]:
        return instances_in(self.path)

    def instance(self, name: str) -> Path:
        return self.path / f"{name}.dcm"

    def has(self, marker: Marker, name: str = "") -> bool:
        return self._marker(marker, name).exists()

    def marked_at(self, marker: Marker) -> float | None:
        """Return the time at which a marker was set, or None if it is not set."""
        return self._marker(marker).stat().st_mtime if self.has(marker) else None

    def names(self, *markers: Marker) -> set[str]:
        """Return the names that carry any of these markers, such as those of the missing instances."""
        return {path.stem for marker in markers for path in (self.path / STATE).glob(f"[!.]*.{marker}")}

    def mark(self, marker: Marker, name: str = "") -> Path:
        """Set a marker so that it outlasts a power cut, and return its path. The folder is made if it is new."""
        state = self.path / STATE
        is_new = not state.exists()
        state.mkdir(parents=True, exist_ok=True)
        self._marker(marker, name).touch()
        series_study_and_inbox = state.parents[:3]
        sync([state, *series_study_and_inbox] if is_new else [state])
        return self._marker(marker, name)

    def unmark(self, marker: Marker, name: str = "") -> None:
        if self.has(marker, name):
            self._marker(marker, name).unlink()
            sync([self.path / STATE])

    def unmark_all(self, *markers: Marker) -> None:
        for marker in markers:
            for name in self.names(marker):
                self.unmark(marker, name)

    def transfers(self) -> set[str]:
        """Return the IDs of the transfers that brought instances of this series and have not been seen to end."""
        return self.names(Marker.CURRENT, Marker.EARLIER)

    def forget_transfer(self, transfer: str) -> None:
        self.unmark(Marker.CURRENT, transfer)
        self.unmark(Marker.EARLIER, transfer)

    def _marker(self, marker: Marker, name: str = "") -> Path:
        return self.path / STATE / (f"{name}.{marker}" if name else marker)


def instances_in(folder: Path) -> list[Path]:
    """List a folder's DICOM files, but not the hidden `._NAME` that macOS puts beside each on some file systems."""
    return sorted(folder.glob("[!.]*.dcm"))


def hashed(thing: object) -> str:
    """Return the name in the spool for a UID or another key. No name there is a sender's own text."""
    return digest(thing=thing)[:NAME_LENGTH]
