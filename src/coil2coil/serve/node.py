"""The DICOM node: receive, wait for a series to settle, denoise it as `denoise` would, and forward it."""

import logging
import shutil
import threading
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import load_model
from coil2coil.errors import InputError
from coil2coil.formats.dicom import reading
from coil2coil.formats.dicom.instance import describe
from coil2coil.serve.receiving import listen
from coil2coil.serve.sending import Sender
from coil2coil.serve.settings import NodeSettings, Rule
from coil2coil.serve.spool import PHASE, Spool, files
from coil2coil.study.job import DISK_FULL, Status
from coil2coil.study.options import Options
from coil2coil.study.plan import make_plan
from coil2coil.study.run import run

TICK, LONGEST_WAIT = 0.25, 60
"""Seconds between looks at the spool; after each failure the wait doubles, up to the second."""
LINGER = 5
"""By default a denoised series stays for this many times the settling time, so that a late instance can join it."""
log = logging.getLogger("coil2coil")


class Node:
    def __init__(self, settings: NodeSettings) -> None:
        self.settings, self.spool = settings, Spool(Path(settings.spool), settings.max_spool * 2**20)
        load = cache(lambda name: load_model(name or settings.model, threads=settings.threads))
        self.rules = [
            (
                rule,
                Denoiser(
                    load(rule.model), settings.strength if rule.strength is None else rule.strength, rule.separately
                ),
            )
            for rule in (*settings.rules, Rule())
        ]
        self.sender = Sender(settings, self.spool)
        self.started = time.time()

    def serve(self, stop: threading.Event) -> None:
        self.spool.claim()
        server = listen(self.settings, self.spool)
        log.info("listening on %s:%d as %s", *server.server_address[:2], self.settings.ae_title)
        for step in (self._work, self.sender.deliver, self._tidy):
            threading.Thread(target=_repeat, args=(step, stop), daemon=True).start()
        stop.wait()
        server.shutdown()

    def _quiet_for(self, folder: Path) -> float:
        """Time that the node was down does not count, since nothing could arrive then."""
        changes = [path.stat().st_mtime for path in (folder, folder.parent / PHASE) if path.exists()]
        return time.time() - max(self.started, *changes, 0)

    def _work(self) -> bool:
        with self.spool.lock:
            settled = [folder for folder in self.spool.series() if self._quiet_for(folder) >= self.settings.settle]
            waiting = [folder for folder in settled if not self.spool.is_done(folder)]
        # One that was begun before goes last: it may be what killed the node.
        for folder in sorted(waiting, key=lambda one: (self.spool.marker(one).exists(), one.stat().st_mtime)):
            if self._quiet_for(folder) >= self.settings.settle and not self._denoise(folder):
                return False
        return True

    def _denoise(self, folder: Path) -> bool:
        spool, state, scratch = self.spool, self.spool.state(folder), self.spool.scratch()
        spool.mark(folder, "begun")
        try:
            outputs, reasons = self._outputs(folder, scratch)
            if DISK_FULL in reasons:
                return False
            if spool.state(folder) != state:
                return True  # a late instance; the series settles anew
            if outputs:
                spool.queue(outputs)
            if reasons:
                log.error("kept as %s: %s", spool.fail(files(folder), folder, reasons[0]), reasons[0])
            log.info("series %s: %d denoised, %d failed", folder.name[:8], len(outputs), len(reasons))
            spool.mark(folder, state)
            return True
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _outputs(self, folder: Path, scratch: Path) -> tuple[list[Path], list[str]]:
        """The derived files, and why others failed."""
        try:
            header = reading.read(files(folder)[0], pixels=False)
            first = describe(header, lambda: header)
            rule, denoiser = next(pair for pair in self.rules if pair[0].matches(first.number, first.description))
            if rule.skip:
                return [], []
            plan = make_plan(
                [path for path in (folder, folder.parent / PHASE) if path.exists()], scratch, denoiser, Options()
            )
            entries = [entry for entry in plan.entries if entry.source.parent == folder]
            for _ in run(plan, denoiser, Options()):
                pass
        except Exception as error:  # one series must not stop the others
            return [], [str(error) if isinstance(error, InputError) else f"an unexpected {type(error).__name__}"]
        failures = [str(entry.reason) for entry in entries if entry.status is Status.FAILED]
        return [entry.target for entry in entries if entry.has_output], failures

    def _tidy(self) -> bool:
        spool, settings = self.spool, self.settings
        linger = LINGER * settings.settle if settings.linger is None else settings.linger
        for folder in spool.series():
            marker = spool.marker(folder)
            if marker.exists() and (spool.is_full or time.time() - marker.stat().st_mtime >= linger):
                with spool.lock:
                    if spool.is_done(folder):
                        spool.remove(folder)
        for folder in list(spool.root.glob(f"in/*/{PHASE}")):
            with spool.lock:
                if len(list(folder.parent.iterdir())) == 1 and self._quiet_for(folder) >= settings.settle + linger:
                    spool.remove(folder)
        for name, about in spool.failures().items():
            if time.time() - about["time"] > 86400 * settings.keep_failed:
                spool.forget(name)
                log.warning("removed %s, which failed over %g days ago", name, settings.keep_failed)
        return True


def _repeat(step: Callable[[], bool], stop: threading.Event) -> None:
    wait = TICK
    while not stop.wait(wait):
        try:
            went_well = step()
        except Exception as error:  # its text may quote a header
            log.error("%s; will try again", getattr(error, "strerror", None) or type(error).__name__)
            went_well = False
        wait = TICK if went_well else min(2 * wait, LONGEST_WAIT)
