"""Storing the instances that senders bring in the spool, and deciding when a series is complete.

DICOM has no message that ends a series. So a series has *settled* once nothing of it has arrived for some time, which
is longer while the association that brought it is still open. This module does no networking; `receiving` calls it.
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
from coil2coil.serve.disk_budget import output_size
from coil2coil.serve.series_folder import PHASE, Marker, SeriesFolder, hashed
from coil2coil.serve.spool import Spool

PIXEL_DATA_TAG = b"\xe0\x7f\x10\x00"  # (7FE0,0010), which ends a header
ANY_UID = re.compile(rb"[\d.]{3,64}")
log = logging.getLogger("coil2coil")


class StoreStatus(IntEnum):
    """Answers to a C-STORE request (DICOM PS3.4, table B.2-1)."""

    SUCCESS = 0x0000
    OUT_OF_RESOURCES = 0xA700
    CANNOT_UNDERSTAND = 0xC000


@dataclass(eq=False)
class Transfer:
    """What one association has sent so far."""

    id: str = field(default_factory=lambda: secrets.token_hex(6))
    series_uids: dict[SeriesFolder, str] = field(default_factory=dict)  # "" for one that it has only taken over
    current: SeriesFolder | None = None  # the series that it last added to
    previous: SeriesFolder | None = None  # the series of its last instance, stored or refused
    is_interleaved: bool = False  # it has come back to a series after sending another
    was_last_refused: bool = False
    is_broken: bool = False  # an instance of it was lost, and the spool does not say which

    @property
    def is_complete(self) -> bool:
        """Whether none of its series is in doubt.

        A sender that mixes its series and gives up at a refusal may have left any of them unfinished.
        """
        return not (self.is_broken or (self.is_interleaved and self.was_last_refused))


@dataclass(frozen=True)
class Activity:
    """When a series last gained an instance, and how many instances of it have been stored or refused."""

    time: float
    n_events: int = 0


class Intake:
    """Keeps track of the transfers and the series that are arriving. Any thread may call its methods."""

    def __init__(self, spool: Spool, settle: float, idle: float) -> None:
        """Take the seconds of quiet that end a series: `settle` once its association is closed, and `idle` before."""
        self.spool = spool
        self.settle = settle
        self.idle = max(idle, settle)
        self._open_transfers: set[str] = set()
        self._activity: dict[SeriesFolder, Activity] = {}
        self._refused_bytes = 0

    def begin(self) -> Transfer:
        """Start a transfer, when a sender connects."""
        transfer = Transfer()
        with self.spool.lock:
            self._open_transfers.add(transfer.id)
        return transfer

    def end(self, transfer: Transfer) -> None:
        """End a transfer. An incomplete one leaves its markers, as a kill would, which puts its series in doubt."""
        with self.spool.lock:
            self._open_transfers.discard(transfer.id)
            if transfer.is_complete:
                for series in transfer.series_uids:
                    self.spool.locate(series).forget_transfer(transfer.id)

    def receive(self, transfer: Transfer, uid: str, content: bytes) -> StoreStatus:
        """Store an MR object, and return the status for its sender. Success means that it is on disk or not wanted.

        Args:
            uid: Its SOPInstanceUID, as the request states it.
            content: The object, as the bytes of a DICOM file.
        """
        header, instance = _describe(content)
        if not instance.series:
            log.warning("refused an instance whose header is damaged")
            self._note_damage(transfer, uid, content)
            return StoreStatus.CANNOT_UNDERSTAND
        is_skipped = isinstance(instance.skip_reason, Skip)  # our own output too, so that a routing loop ends
        if is_skipped and not instance.phases:
            return StoreStatus.SUCCESS
        series = self._folder(header, instance, is_phase=is_skipped)
        name = hashed(instance.uid or content.hex())
        n_output_bytes = 0 if instance.skip_reason else output_size(header, len(content))
        with self.spool.lock:
            transfer.is_interleaved |= series != transfer.previous and bool(transfer.series_uids.get(series))
            transfer.series_uids[series] = instance.series_uid
            transfer.previous = series
            transfer.was_last_refused = False
            try:
                if self._store(transfer, series, name, content, n_output_bytes):
                    return StoreStatus.SUCCESS
            except OSError as error:
                log.error("an instance cannot be stored: %s", error.strerror)
            transfer.was_last_refused = True
            self._note_missing(transfer, series, name)
        return StoreStatus.OUT_OF_RESOURCES

    def note_cut_off(self, transfer: Transfer, uid: str, start: bytes) -> None:
        """Record that a transfer ended within an object. If `start` holds its header, its series waits for it."""
        transfer.is_broken = True
        header, instance = _describe(start)
        if instance.slices and PIXEL_DATA_TAG in start:
            with self.spool.lock:
                self._note_missing(transfer, self._folder(header, instance, is_phase=False), hashed(uid))

    def activity(self, series: SeriesFolder) -> Activity:
        """Return a series' activity. One from before a restart counts as new, since nothing could arrive meanwhile."""
        with self.spool.lock:
            return self._activity.setdefault(series, Activity(self.spool.clock()))

    def has_settled(self, series: SeriesFolder) -> bool:
        """Whether the series has been quiet for long enough, and the phase images of its study too."""
        with self.spool.lock:
            folders = [folder for folder in (series, series.phase) if folder.path.exists()]
            return series in folders and all(map(self._is_quiet, folders))

    def incompleteness(self, series: SeriesFolder) -> str | None:
        """Return the reason why a settled series may lack instances, or None if nothing suggests that it does."""
        with self.spool.lock:
            if series.has(Marker.ACCEPTED):
                return None
            if n_missing := len(series.names(Marker.MISSING)):
                return f"incomplete, with {n_missing} refused or cut off; send it again"
            if series.transfers() - self._open_transfers:
                return "it may be incomplete, since its transfer was broken off; send it again"
            return None

    def tidy(self) -> None:
        """Forget series that have left, and withdraw the note that the spool is full once that is no longer so."""
        with self.spool.lock:
            self._activity = {series: one for series, one in self._activity.items() if series.path.exists()}
            if self.spool.budget.fits(self._refused_bytes):
                self.spool.full_note.unlink(missing_ok=True)

    def _is_quiet(self, folder: SeriesFolder) -> bool:
        last_arrival = self.activity(folder).time
        quiet = self.spool.clock() - last_arrival
        return quiet >= self.idle or (quiet >= self.settle and self._open_transfers.isdisjoint(folder.transfers()))

    def _folder(self, header: Dataset, instance: Instance, *, is_phase: bool) -> SeriesFolder:
        """Return the spool's folder for an instance. All the phase images of a study share one."""
        name = PHASE if is_phase else hashed(_split_run_key(header) or instance.series)
        return SeriesFolder(self.spool.root / "in" / hashed((instance.series.study, instance.series.patient_id)) / name)

    def _store(self, transfer: Transfer, series: SeriesFolder, name: str, content: bytes, n_output_bytes: int) -> bool:
        """Store an instance if there is room for it and for the outputs of all its series."""
        budget = self.spool.budget
        place = self.spool.locate(series)
        path = place.instance(name)
        n_replaced_bytes = path.stat().st_size if path.exists() else 0
        old_reserve = budget.reserved.get(series)
        # A series without a reserve was denoised or set aside, and all its instances will be denoised again.
        reserve = n_output_bytes * len(place.instances()) if old_reserve is None else old_reserve
        if not n_replaced_bytes:
            reserve += n_output_bytes
        n_more_bytes = len(content) - n_replaced_bytes + reserve - (old_reserve or 0)
        if not self._make_room(n_more_bytes, series):
            return False
        self._reopen(series)
        self._mark_current(transfer, series)
        self.spool.write(series.instance(name), content)
        series.unmark(Marker.MISSING, name)
        budget.reserved[series] = reserve
        return True

    def _make_room(self, n_bytes: int, keep: SeriesFolder) -> bool:
        """Whether `n_bytes` more fit, if need be after removing the oldest denoised series other than `keep`.

        Those only linger in case a late instance comes. If there is still no room, the spool is marked as full.
        """
        spool = self.spool
        if not spool.budget.fits(n_bytes):
            lingering = [series for series in spool.series() if series != keep and series.has(Marker.DENOISED)]
            lingering.sort(key=lambda series: self.activity(series).time)
            while lingering and not spool.budget.fits(n_bytes):
                spool.remove(lingering.pop(0))
        if spool.budget.fits(n_bytes):
            self._refused_bytes = 0
            return True
        if not spool.full_note.exists():
            log.warning("the spool or its disk is full, so instances are refused")
            spool.full_note.touch()
        self._refused_bytes = n_bytes if n_bytes <= spool.budget.limit else 0  # a larger one would never fit
        return False

    def _reopen(self, series: SeriesFolder) -> None:
        """Restart a series' settling, even if it had already been denoised or set aside."""
        if self.spool.locate(series) != series:
            self.spool.restore(series, series.id)
        series.unmark(Marker.DENOISED)
        series.unmark(Marker.ACCEPTED)
        self._activity[series] = Activity(self.spool.clock(), self.activity(series).n_events + 1)

    def _note_damage(self, transfer: Transfer, uid: str, content: bytes) -> None:
        """Record an object that cannot be parsed as missing from each series of its transfer whose UID it contains."""
        uids = {found.decode() for found in ANY_UID.findall(content)}
        with self.spool.lock:
            for series, series_uid in transfer.series_uids.items():
                if series_uid in uids:
                    self._note_missing(transfer, series, hashed(uid))

    def _note_missing(self, transfer: Transfer, series: SeriesFolder, name: str) -> None:
        """Record that an instance of a series was refused or cut off.

        This does not restart the settling time. Otherwise a sender that keeps trying would hold the series' reserved
        room for ever.
        """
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

    def _mark_current(self, transfer: Transfer, series: SeriesFolder) -> None:
        """Mark on disk which series a transfer is sending, so that after a kill it is known to have been cut."""
        if transfer.id not in self._open_transfers or series.has(Marker.CURRENT, transfer.id):
            return
        series.mark(Marker.CURRENT, transfer.id)
        before = self.spool.locate(transfer.current or series)
        if before != series and before.has(Marker.CURRENT, transfer.id):
            before.mark(Marker.EARLIER, transfer.id)
            before.unmark(Marker.CURRENT, transfer.id)
        transfer.current = series
        for broken in series.transfers() - self._open_transfers:
            if series.has(Marker.CURRENT, broken):
                self._take_over(transfer, broken, series)
            series.forget_transfer(broken)

    def _take_over(self, transfer: Transfer, broken: str, resumed: SeriesFolder) -> None:
        """Make a transfer that resumes a broken one responsible for the series that the broken one had sent before."""
        aside = [SeriesFolder(self.spool.root / failure.back_to) for failure in self.spool.failures().values()]
        for series in (*self.spool.folders(), *aside):
            if series != resumed and broken in self.spool.locate(series).transfers():
                self._reopen(series)
                series.mark(Marker.EARLIER, transfer.id)
                series.forget_transfer(broken)
                transfer.series_uids.setdefault(series, "")


def _split_run_key(header: Dataset) -> tuple[str, int] | None:
    """Return the key of a run that the scanner cut into a series for each time point. Those share one folder."""
    with suppress(InputError):
        if (point := time_point(header)) and point.is_split:
            return point.run, point.number // SPLIT_NUMBERS
    return None


def _describe(content: bytes) -> tuple[Dataset, Instance]:
    """Parse and describe an object's header. One that cannot be parsed gives an instance with no series."""
    try:
        header = reading.read(BytesIO(content), pixels=False)
    except InputError:
        header = Dataset()
    return header, describe(header, lambda: dcmread(BytesIO(content)))
