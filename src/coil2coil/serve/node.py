"""The DICOM node: receive, wait for a series to settle, denoise it as `denoise` would, and forward it."""

import logging
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError
from coil2coil.formats.dicom import reading
from coil2coil.formats.dicom.instance import describe
from coil2coil.serve.delivery import Delivery
from coil2coil.serve.denoising import Denoised, denoise_series
from coil2coil.serve.destination import Destination
from coil2coil.serve.intake import Intake
from coil2coil.serve.receiving import listen
from coil2coil.serve.revisions import History, forget_old_history
from coil2coil.serve.series_folder import Marker, SeriesFolder, instances_in
from coil2coil.serve.settings import NodeSettings
from coil2coil.serve.spool import Clock, Failure, Spool
from coil2coil.serve.stopping import wait_for
from coil2coil.serve.unit_conversions import BYTES_PER_MIB, SECONDS_PER_DAY
from coil2coil.study.outcome import FILE_ERRORS, error_message, is_disk_full

TICK_SECONDS, MAX_PAUSE_SECONDS = 0.25, 60
"""The time between looks at the spool. After an error it doubles, up to the second."""
SURVEY_SECONDS = 600
"""The time between passes over the whole spool, which find room that someone has made by hand."""
MAX_ATTEMPTS = 5
"""A series during which the node has died so often is set aside, since it may be the cause."""
log = logging.getLogger("coil2coil")


class Node:
    """A DICOM node. Beside the threads that receive, one each repeats `work`, `delivery.step` and `tidy`."""

    def __init__(self, settings: NodeSettings, clock: Clock = time.time) -> None:
        self.settings, self.clock = settings, clock
        self.rules = settings.denoisers()
        self.spool = Spool(Path(settings.spool), settings.max_spool * BYTES_PER_MIB, clock)
        self.intake = Intake(self.spool, settings.settle, settings.idle)
        self.delivery = Delivery(self.spool, Destination(settings))
        self._next_survey = 0.0

    def serve(self, stop: threading.Event) -> None:
        """Claim the spool and run until `stop` is set."""
        self.spool.claim()
        server = listen(self.settings, self.intake)
        log.info("listening on %s:%d as %s", *server.server_address[:2], self.settings.ae_title)
        for step in (self.work, self.delivery.step, self.tidy):
            threading.Thread(target=_repeat, args=(step, stop), daemon=True).start()
        wait_for(stop)
        server.shutdown()

    def work(self) -> None:
        """Process each series that has settled, the oldest first. One that may have killed the node goes last."""
        waiting = [series for series in self.spool.series() if not series.has(Marker.DENOISED)]
        settled = list(filter(self.intake.has_settled, waiting))
        settled.sort(key=lambda series: (len(series.names(Marker.ATTEMPT)), self.intake.activity(series).time))
        errors = []
        for series in settled:
            try:
                self._process(series)
            except Exception as error:  # one series must not stop the others
                if is_disk_full(error):
                    errors.append(error)  # it is tried again later, and a smaller one may still fit
                else:
                    self._set_aside(series, _safe_reason(error))
        if errors:
            raise errors[0]

    def tidy(self) -> None:
        """Put back the failures that the operator has asked to retry, and remove what has been kept for long enough."""
        self.spool.carry_out_retries()
        self.intake.tidy()
        with self.spool.lock:
            failures = self.spool.failures()
            self._remove_old_failures(failures)
            self._remove_denoised_series()
            self._remove_unused_phases(failures)
            if self.clock() >= self._next_survey:
                self._next_survey = self.clock() + SURVEY_SECONDS
                self.spool.budget.recount()
                forget_old_history(self.spool.root, self.clock())

    def _remove_old_failures(self, failures: dict[str, Failure]) -> None:
        days = self.settings.keep_failed
        for name, failure in failures.items():
            if self.clock() - failure.time > SECONDS_PER_DAY * days:
                self.spool.forget(name)
                log.warning("removed %s, which failed over %g days ago", name, days)

    def _remove_denoised_series(self) -> None:
        for series in self.spool.series():
            denoised_at = series.marked_at(Marker.DENOISED)
            if denoised_at and self._has_lingered(denoised_at):
                self.spool.remove(series)

    def _remove_unused_phases(self, failures: dict[str, Failure]) -> None:
        """Remove a study's phase images once they have lingered and no series of it is left, not even a failed one."""
        folders = self.spool.folders()
        in_use = {series.phase for series in folders if not series.holds_phase}
        in_use |= {SeriesFolder(self.spool.root / failure.back_to).phase for failure in failures.values()}
        unused = [folder for folder in folders if folder.holds_phase and folder not in in_use]
        for phase in unused:
            settled_at = self.intake.activity(phase).time + self.settings.settle
            if self.intake.has_settled(phase) and self._has_lingered(settled_at):
                self.spool.remove(phase)

    def _has_lingered(self, since: float) -> bool:
        return self.clock() - since >= self.settings.linger_seconds

    def _process(self, series: SeriesFolder) -> None:
        """Denoise a settled series and queue its outputs.

        A series that is incomplete or keeps killing the node is set aside instead. The spool is not locked during
        denoising, so if an instance arrives meanwhile, the outputs are discarded.
        """
        with self.spool.lock:
            if not self.intake.has_settled(series):
                return
            denoiser = self._denoiser_for(series)
            if denoiser is None:
                self.spool.finish(series)
                return
            n_attempts = len(series.names(Marker.ATTEMPT))
            if reason := self.intake.incompleteness(series):
                self._set_aside(series, reason)
                return
            if n_attempts >= MAX_ATTEMPTS:
                self._set_aside(series, f"the node stopped {n_attempts} times while denoising it; check its memory")
                return
            series.mark(Marker.ATTEMPT, str(n_attempts))
            activity = self.intake.activity(series)
        scratch = self.spool.scratch()
        try:
            denoised = denoise_series(series, denoiser, scratch / "outputs") if series.instances() else Denoised()
            history = History(self.spool.root, series)
            is_incomplete = bool(denoised.reasons or series.names(Marker.MISSING))
            history.label(denoised.outputs, is_incomplete=is_incomplete)
            batch = self.spool.gather(denoised.outputs, scratch)
            with self.spool.lock:
                if self.intake.activity(series) == activity:  # or else a late instance has come, and it settles anew
                    self._hand_over(series, batch, history, denoised.reasons)
        finally:
            series.unmark_all(Marker.ATTEMPT)
            shutil.rmtree(scratch, ignore_errors=True)

    def _hand_over(self, series: SeriesFolder, batch: Path, history: History, reasons: list[str]) -> None:
        """Queue a series' outputs. The series is then finished, or set aside if an instance of it failed."""
        if outputs := instances_in(batch):
            history.save()
            self.spool.queue(batch)
        log.info("series %s: %d denoised, %d failed", series.id, len(outputs), len(reasons))
        if reasons:
            self._set_aside(series, reasons[0])
        else:
            self.spool.finish(series)

    def _set_aside(self, series: SeriesFolder, reason: str) -> None:
        log.error("kept as %s: %s", self.spool.set_series_aside(series, reason), reason)

    def _denoiser_for(self, series: SeriesFolder) -> Denoiser | None:
        """Return the denoiser of the first rule that matches a series, or None if that rule skips it."""
        number, description = None, ""
        with suppress(InputError, IndexError):  # denoising will name the damage
            header = reading.read(series.instances()[0], pixels=False)
            first = describe(header, lambda: header)
            number, description = first.series_number, first.description
        return next(denoiser for rule, denoiser in self.rules if rule.matches(number, description))


def _safe_reason(error: Exception) -> str:
    """Describe an error for the log. An unexpected one is named by its type, since its text may quote a header."""
    return error_message(error) if isinstance(error, FILE_ERRORS) else f"an unexpected {type(error).__name__}"


def _repeat(step: Callable[[], None], stop: threading.Event) -> None:
    """Call `step` again and again until `stop` is set, with a longer pause after each error in a row."""
    pause = TICK_SECONDS
    while not stop.wait(pause):
        try:
            step()
            pause = TICK_SECONDS
        except Exception as error:  # its text may quote a header
            log.error("%s; will try again", getattr(error, "strerror", None) or _safe_reason(error))
            pause = min(2 * pause, MAX_PAUSE_SECONDS)
