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
from coil2coil.identity import digest

STATE = ".state"
PHASE = "phase"


class Marker(StrEnum):
    DENOISED = "denoised"
    ACCEPTED = "accepted"
    MISSING = "missing"
    CURRENT = "current"
    EARLIER = "earlier"
    ATTEMPT = "attempt"


@dataclass(frozen=True)
class SeriesFolder:
    path: Path

    @property
    def holds_phase(self) -> bool:
        """Whether it is the study's folder of phase images, which are not denoised but may be drawn on."""
        return self.path.name == PHASE

    @property
    def phase(self) -> "SeriesFolder":
        return SeriesFolder(self.path.parent / PHASE)

    @property
    def id(self) -> str:
        """Its name in the log and in `serve status`."""
        return digest(study=self.path.parent.name, series=self.path.name)[:12]

    def instances(self) -> list[Path]:
        return instances_in(self.path)

    def instance(self, name: str) -> Path:
        return self.path / f"{name}.dcm"

    def has(self, marker: Marker, name: str = "") -> bool:
        return self._marker(marker, name).exists()

    def marked_at(self, marker: Marker) -> float | None:
        return self._marker(marker).stat().st_mtime if self.has(marker) else None

    def names(self, *markers: Marker) -> set[str]:
        return {path.stem for marker in markers for path in (self.path / STATE).glob(f"[!.]*.{marker}")}

    def mark(self, marker: Marker, name: str = "") -> Path:
        """Set a marker so that it outlasts a power cut. The folder is made if it is new."""
        state = self.path / STATE
        is_new = not state.exists()
        state.mkdir(parents=True, exist_ok=True)
        self._marker(marker, name).touch()
        sync([state, *state.parents[:3]] if is_new else [state])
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
        """The transfers that brought instances of it and have not been seen to end."""
        return self.names(Marker.CURRENT, Marker.EARLIER)

    def forget_transfer(self, transfer: str) -> None:
        self.unmark(Marker.CURRENT, transfer)
        self.unmark(Marker.EARLIER, transfer)

    def _marker(self, marker: Marker, name: str = "") -> Path:
        return self.path / STATE / (f"{name}.{marker}" if name else marker)


def instances_in(folder: Path) -> list[Path]:
    """Hidden files are left out, since macOS puts a `._NAME` beside each file on some file systems."""
    return sorted(folder.glob("[!.]*.dcm"))


def hashed(thing: object) -> str:
    """Every name in the spool is a hash or a random number, never the sender's text."""
    return digest(thing=thing)[:20]
