"""What becomes of the instances that senders bring, and when a series can be taken for whole.

DICOM has no message that ends a series. So a series has settled once nothing of it has arrived for a while, and that
while is longer as long as the association that brought it is open. Nothing here knows of sockets.
"""

import logging
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from io import BytesIO

from pydicom import dcmread
from pydicom.dataset import Dataset

from coil2coil.errors import InputError, Skip
from coil2coil.formats.dicom import reading
from coil2coil.formats.dicom.instance import Instance, describe
from coil2coil.formats.dicom.time_points import SPLIT_NUMBERS, time_point
from coil2coil.serve.room import output_size
from coil2coil.serve.series_folder import PHASE, Marker, SeriesFolder, hashed
from coil2coil.serve.spool import Spool

PIXEL_DATA_TAG = b"\xe0\x7f\x10\x00"  # (7FE0,0010), which ends a header
log = logging.getLogger("coil2coil")


class StoreStatus(IntEnum):
    """Answers to a C-STORE request (DICOM PS3.4, table B.2-1)."""

    SUCCESS = 0x0000
    OUT_OF_RESOURCES = 0xA700
    CANNOT_UNDERSTAND = 0xC000


@dataclass(eq=False)
class Transfer:
    """What one association has brought."""

    id: str = field(default_factory=lambda: secrets.token_hex(6))
    series_uids: dict[SeriesFolder, str] = field(default_factory=dict)  # "" for one that it has only taken over
    current: SeriesFolder | None = None  # the series that it last added to
    previous: SeriesFolder | None = None  # the series of its last instance, stored or refused
    is_interleaved: bool = False  # it has come back to a series after sending another
    was_last_refused: bool = False
    is_broken: bool = False  # an instance of it was lost, and the spool does not say which

    @property
    def is_complete(self) -> bool:
        """A sender that mixes its series and gives up at a refusal may have left any of them unfinished."""
        return not (self.is_broken or (self.is_interleaved and self.was_last_refused))


@dataclass(frozen=True)
class Activity:
    """When a series last gained an instance, and a count that also moves when one is refused."""

    time: float
    n_events: int = 0


class Intake:
    def __init__(self, spool: Spool, settle: float, idle: float) -> None:
        """`settle` and `idle` are the seconds of quiet that end a series, once its association is closed and before."""
        self.spool, self.settle, self.idle = spool, settle, max(idle, settle)
        self._open: set[str] = set()
        self._activity: dict[SeriesFolder, Activity] = {}
        self._refused_bytes = 0

    def begin(self) -> Transfer:
        transfer = Transfer()
        with self.spool.lock:
            self._open.add(transfer.id)
        return transfer

    def end(self, transfer: Transfer) -> None:
        """An incomplete transfer leaves its markers, as when the node is killed, and its series are then in doubt."""
        with self.spool.lock:
            self._open.discard(transfer.id)
            if transfer.is_complete:
                for series in transfer.series_uids:
                    self.spool.locate(series).forget_transfer(transfer.id)

    def receive(self, transfer: Transfer, uid: str, content: bytes) -> StoreStatus:
        """Keep an MR object, which is given as a file's bytes. Success means that it is on the disk, or not wanted."""
        header, instance = _describe(content)
        if not instance.series:
            log.warning("refused an instance whose header is damaged")
            self._note_damage(transfer, uid, content)
            return StoreStatus.CANNOT_UNDERSTAND
        is_skipped = isinstance(instance.objection, Skip)  # our own output too, so that a routing loop ends
        if is_skipped and not instance.phases:
            return StoreStatus.SUCCESS
        series, name = self._folder(header, instance, is_phase=is_skipped), hashed(instance.uid or content.hex())
        n_output_bytes = 0 if instance.objection else output_size(header, len(content))
        with self.spool.lock:
            transfer.is_interleaved |= series != transfer.previous and bool(transfer.series_uids.get(series))
            transfer.series_uids[series] = instance.series_uid
            transfer.previous, transfer.was_last_refused = series, False
            try:
                if self._store(transfer, series, name, content, n_output_bytes):
                    return StoreStatus.SUCCESS
            except OSError as error:
                log.error("an instance cannot be stored: %s", error.strerror)
            transfer.was_last_refused = True
            self._note_missing(transfer, series, name)
        return StoreStatus.OUT_OF_RESOURCES

    def note_cut_off(self, transfer: Transfer, uid: str, start: bytes) -> None:
        """The transfer ended within an object, after `start`. If that holds the header, its series waits for it."""
        transfer.is_broken = True
        header, instance = _describe(start)
        if instance.slices and PIXEL_DATA_TAG in start:
            with self.spool.lock:
                self._note_missing(transfer, self._folder(header, instance, is_phase=False), hashed(uid))

    def activity(self, series: SeriesFolder) -> Activity:
        """A series from before this start counts as new, since nothing could arrive while the node was down."""
        with self.spool.lock:
            return self._activity.setdefault(series, Activity(self.spool.clock()))

    def has_settled(self, series: SeriesFolder) -> bool:
        """Whether the series is at rest, and the phase images of its study too."""
        with self.spool.lock:
            folders = [folder for folder in (series, series.phase) if folder.path.exists()]
            return series in folders and all(map(self._is_at_rest, folders))

    def doubt(self, series: SeriesFolder) -> str | None:
        """Why a series that has settled may not be whole."""
        with self.spool.lock:
            if series.has(Marker.ACCEPTED):
                return None
            if n_missing := len(series.names(Marker.MISSING)):
                return f"incomplete, with {n_missing} refused or cut off; send it again"
            if series.transfers() - self._open:
                return "it may be incomplete, since its transfer was broken off; send it again"
            return None

    def tidy(self) -> None:
        """Forget series that have left, and withdraw the note that the spool is full once that is no longer so."""
        with self.spool.lock:
            self._activity = {series: one for series, one in self._activity.items() if series.path.exists()}
            if self.spool.room.fits(self._refused_bytes):
                self.spool.full_note.unlink(missing_ok=True)

    def _is_at_rest(self, folder: SeriesFolder) -> bool:
        last_arrival = self.activity(folder).time
        quiet = self.spool.clock() - last_arrival
        return quiet >= self.idle or (quiet >= self.settle and self._open.isdisjoint(folder.transfers()))

    def _folder(self, header: Dataset, instance: Instance, *, is_phase: bool) -> SeriesFolder:
        study, *_, patient = instance.series
        name = PHASE if is_phase else hashed(_split_run(header) or instance.series)
        return SeriesFolder(self.spool.root / "in" / hashed((study, patient)) / name)

    def _store(self, transfer: Transfer, series: SeriesFolder, name: str, content: bytes, n_output_bytes: int) -> bool:
        """Store an instance if there is room for it and for the outputs of all its series."""
        room, place = self.spool.room, self.spool.locate(series)
        path = place.instance(name)
        n_replaced_bytes = path.stat().st_size if path.exists() else 0
        held = room.reserved.get(series)
        reserve = n_output_bytes * len(place.instances()) if held is None else held
        reserve += 0 if n_replaced_bytes else n_output_bytes
        if not self._make_room(len(content) - n_replaced_bytes + reserve - (held or 0), series):
            return False
        self._reopen(series)
        self._join(transfer, series)
        self.spool.write(series.instance(name), content)
        series.unmark(Marker.MISSING, name)
        room.reserved[series] = reserve
        return True

    def _make_room(self, n_bytes: int, keep: SeriesFolder) -> bool:
        """Denoised series, which only linger for a late instance, give way to new data, the oldest first."""
        spool = self.spool
        if not spool.room.fits(n_bytes):
            lingering = [series for series in spool.series() if series != keep and series.has(Marker.DENOISED)]
            lingering.sort(key=lambda series: self.activity(series).time)
            while lingering and not spool.room.fits(n_bytes):
                spool.remove(lingering.pop(0))
        if spool.room.fits(n_bytes):
            self._refused_bytes = 0
            return True
        if not spool.full_note.exists():
            log.warning("the spool or its disk is full, so instances are refused")
            spool.full_note.touch()
        self._refused_bytes = n_bytes if n_bytes <= spool.room.limit else 0  # a larger one would never fit
        return False

    def _reopen(self, series: SeriesFolder) -> None:
        """Have a series settle anew, wherever it had got to."""
        if self.spool.locate(series) != series:
            self.spool.restore(series, series.id)
        series.unmark(Marker.DENOISED)
        series.unmark(Marker.ACCEPTED)
        self._activity[series] = Activity(self.spool.clock(), self.activity(series).n_events + 1)

    def _note_damage(self, transfer: Transfer, uid: str, content: bytes) -> None:
        """An object that cannot be parsed counts against each series of its transfer whose UID stands in it."""
        uids = {found.decode() for found in re.findall(rb"[\d.]{3,64}", content)}
        with self.spool.lock:
            for series, series_uid in transfer.series_uids.items():
                if series_uid in uids:
                    self._note_missing(transfer, series, hashed(uid))

    def _note_missing(self, transfer: Transfer, series: SeriesFolder, name: str) -> None:
        """Refusals do not put off settling, or a sender that keeps trying would keep the series' reserve for ever."""
        place = self.spool.locate(series)
        is_done_already = place.has(Marker.DENOISED) and place.instance(name).exists()
        if series.holds_phase or is_done_already:
            return
        before = self.activity(series)
        self._activity[series] = Activity(before.time, before.n_events + 1)
        try:
            place.mark(Marker.MISSING, name)
            place.unmark(Marker.DENOISED)
            place.unmark(Marker.ACCEPTED)
        except OSError:
            transfer.is_broken = True

    def _join(self, transfer: Transfer, series: SeriesFolder) -> None:
        """Note on disk that the transfer is sending this series, so that a kill is known to have cut it."""
        if transfer.id not in self._open or series.has(Marker.CURRENT, transfer.id):
            return
        series.mark(Marker.CURRENT, transfer.id)
        before = self.spool.locate(transfer.current or series)
        if before != series and before.has(Marker.CURRENT, transfer.id):
            before.mark(Marker.EARLIER, transfer.id)
            before.unmark(Marker.CURRENT, transfer.id)
        transfer.current = series
        for broken in series.transfers() - self._open:
            if series.has(Marker.CURRENT, broken):
                self._take_over(transfer, broken, series)
            series.forget_transfer(broken)

    def _take_over(self, transfer: Transfer, broken: str, resumed: SeriesFolder) -> None:
        """A sender that goes on where a transfer broke off also answers for the series that came before in it."""
        aside = [SeriesFolder(self.spool.root / failure.back_to) for failure in self.spool.failures().values()]
        for series in (*self.spool.folders(), *aside):
            if series != resumed and broken in self.spool.locate(series).transfers():
                self._reopen(series)
                series.mark(Marker.EARLIER, transfer.id)
                series.forget_transfer(broken)
                transfer.series_uids.setdefault(series, "")


def _split_run(header: Dataset) -> tuple[str, int] | None:
    """What names a run that the scanner has cut into a series for each time point. These share one folder."""
    with suppress(InputError):
        if (point := time_point(header)) and point.is_split:
            return point.run, point.number // SPLIT_NUMBERS
    return None


def _describe(content: bytes) -> tuple[Dataset, Instance]:
    """An object's header and what it is. One that cannot be parsed has no series."""
    try:
        header = reading.read(BytesIO(content), pixels=False)
    except InputError:
        header = Dataset()
    return header, describe(header, lambda: dcmread(BytesIO(content)))
