"""Telling apart the derived series that one source series gives when its instances arrive late.

The first is as `denoise` writes it. A later one, with other pixels and so other UIDs, gets a series number of its own,
and a description that ends in one of these:

    (version 2)     it holds all that the earlier ones held, and replaces them
    (part 2)        the earlier instances had left the spool, so it adds to them
    (incomplete)    the node knows that it lacks instances; the first can have this too

The history holds hashes and numbers alone.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

import msgspec

from coil2coil.files import atomic_write
from coil2coil.formats.dicom import reading
from coil2coil.formats.dicom.derive import series_description
from coil2coil.series.series import Product
from coil2coil.serve.series_folder import SeriesFolder, hashed
from coil2coil.serve.unit_conversions import SECONDS_PER_DAY

LATE_SERIES_NUMBERS = range(99_001, 100_000)
"""`denoise` gives none of these. They are used in turn within a study."""
HISTORY_DAYS = 90


class _Relation(StrEnum):
    """How a later derived series relates to the earlier ones. The value is the word in its description."""

    REPLACES = "version"
    ADDS = "part"


class Revision(msgspec.Struct, frozen=True):
    """One derived series."""

    uid: str  # a hash of its SeriesInstanceUID
    plain_number: int | None  # the SeriesNumber that `denoise` gives it, which stands for its source
    late_number: int | None = None  # the SeriesNumber that it has instead, unless it is the first
    label: str = ""  # what its description ends in, within brackets


class _Record(msgspec.Struct):
    """The content of a history file. Its field names, and those of `Revision`, are stored."""

    revisions: list[Revision] = []
    instances: set[str] = set()  # the names of all that have been denoised


class History:
    """The derived series that were made of one folder of the spool."""

    def __init__(self, root: Path, series: SeriesFolder) -> None:
        self._series = series
        self._path = root / "history" / series.path.parent.name / f"{series.path.name}.json"
        self._record = _read(self._path)

    def label(self, outputs: Sequence[Path], *, is_incomplete: bool) -> None:
        """Relabel the outputs where they must be told from earlier ones. They count as sent only after `save`."""
        by_series = defaultdict(list)
        for path in outputs:
            header = reading.read(path, pixels=False, tags=["SeriesInstanceUID", "SeriesNumber"])
            by_series[int(header.SeriesNumber), hashed(header.SeriesInstanceUID)].append(path)
        names = {path.stem for path in self._series.instances()}
        relation = _Relation.REPLACES if self._record.instances <= names else _Relation.ADDS
        for (number, uid), paths in sorted(by_series.items()):
            known = next((one for one in self._record.revisions if one.uid == uid), None)
            revision = known or self._add(uid, number, relation, is_incomplete)
            if revision.label:
                for path in paths:
                    _relabel(path, revision)
        self._record.instances |= names

    def note_earlier_release(self) -> None:
        """Record that a release which kept no history has denoised this series."""
        self._record.revisions = [Revision(uid="", plain_number=None)]
        self.save()

    def _add(self, uid: str, number: int, relation: _Relation, is_incomplete: bool) -> Revision:
        """Record a new derived series, and choose its number and its label."""
        n_earlier = sum(one.plain_number in (number, None) for one in self._record.revisions)
        labels = [f"{relation} {n_earlier + 1}"] if n_earlier else []
        if is_incomplete:
            labels.append("incomplete")
        revision = Revision(uid, number, self._next_late_number() if n_earlier else None, ", ".join(labels))
        self._record.revisions.append(revision)
        return revision

    def _next_late_number(self) -> int:
        """Return the first of `LATE_SERIES_NUMBERS` that no series of this study has."""
        others = [_read(path) for path in self._path.parent.glob("[!.]*.json") if path != self._path]
        taken = {one.late_number for record in (self._record, *others) for one in record.revisions}
        return next((number for number in LATE_SERIES_NUMBERS if number not in taken), LATE_SERIES_NUMBERS[-1])

    def save(self) -> None:
        """Write the history to disk, once the outputs are certain to be queued."""
        with atomic_write(self._path, durable=True) as stream:
            stream.write(msgspec.json.encode(self._record))


def forget_old_history(root: Path, now: float) -> None:
    """Remove the history files that have not changed for `HISTORY_DAYS`."""
    for path in list(root.glob("history/*/*.json")):
        if now - path.stat().st_mtime > HISTORY_DAYS * SECONDS_PER_DAY:
            path.unlink()
            with suppress(OSError):  # the study has other series
                path.parent.rmdir()


def _read(path: Path) -> _Record:
    return msgspec.json.decode(path.read_bytes(), type=_Record) if path.exists() else _Record()


def _relabel(path: Path, revision: Revision) -> None:
    """Give an output its revision's number and label. If the description is too long, the source's part is cut."""
    dataset = reading.read(path)
    source_text, word, strength = dataset.SeriesDescription.rpartition(Product.DENOISED)
    dataset.SeriesDescription = source_text.strip()
    dataset.SeriesDescription = series_description(dataset, f"{word}{strength} ({revision.label})")
    if revision.late_number:
        dataset.SeriesNumber = revision.late_number
    dataset.save_as(path)
