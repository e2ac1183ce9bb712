"""Watching a folder, and denoising each group of related files once none of them has changed for a while."""

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError
from coil2coil.files import is_within
from coil2coil.hashing import digest
from coil2coil.privacy import scrub_quotes
from coil2coil.study import input_files
from coil2coil.study.options import Options
from coil2coil.study.outcome import FILE_ERRORS, Status, error_message
from coil2coil.study.paths import Source
from coil2coil.study.plan import make_plan
from coil2coil.study.record import FileState, file_state
from coil2coil.study.run import run
from coil2coil.study.watched_file_groups import RelationKeys, read_relation_keys, related_groups

RETRY_SECONDS = 60
"""The wait after a fault that is not the files' own, such as a full disk."""
MAX_PAUSE_SECONDS = 5
"""The longest time between two listings of the folder, unless listing it is slow."""
LISTINGS_PER_SETTLE = 4
"""With a short settling time, the folder is listed this often within it."""
MAX_LISTING_FRACTION = 0.1
"""The most of its time that the watch spends on listing a large folder."""
log = logging.getLogger("coil2coil")


def watch(
    source: Path, output: Path, denoiser: Denoiser, options: Options, settle: float, stop: threading.Event
) -> None:
    """Denoise what arrives in `source` until `stop` is set.

    The record beside the outputs says what is done, so the watch stores nothing of its own, and a restart takes up the
    rest.

    Args:
        settle: The seconds for which files must stay unchanged before they are denoised.
    """
    if not source.is_dir():
        raise InputError("the folder to watch does not exist; check the path")
    if is_within(output, source) or is_within(source, output):
        raise InputError("the watched folder and the output lie within each other; choose another output")
    log.info("watching")
    folder = WatchedFolder(source, output, denoiser, options, settle)
    while not stop.is_set():
        began = time.monotonic()
        states = folder.list_files()
        listed = time.monotonic()
        folder.take_note(states, now=listed)
        folder.denoise_settled(now=began, stop=stop)
        usual_pause = min(settle / LISTINGS_PER_SETTLE, MAX_PAUSE_SECONDS)
        stop.wait(max(usual_pause, (listed - began) / MAX_LISTING_FRACTION))


@dataclass
class _File:
    """What the watch knows of one file. Its `ties` say which other files it is denoised with."""

    state: FileState
    ties: RelationKeys
    quiet_at: float  # when it will have been unchanged for the settling time
    is_handled: bool = False


class WatchedFolder:
    """The state of a watch. The caller supplies the time.

    A copied file keeps its time of modification. So a file counts as changed if it differs from the last listing, and
    its own times are never compared with the clock.
    """

    def __init__(self, source: Path, output: Path, denoiser: Denoiser, options: Options, settle: float) -> None:
        self.source, self.output, self.denoiser, self.settle = source, output, denoiser, settle
        self.options = replace(options, names_are_reused=True)
        self._files: dict[Path, _File] = {}

    def list_files(self) -> dict[Path, FileState]:
        """Return the present state of every file below the folder."""
        return {path: state for path in input_files.walk([self.source]) if (state := file_state(path))}

    def take_note(self, states: dict[Path, FileState], now: float) -> None:
        """Start the settling time of each new or changed file. One that has gone is forgotten, and its outputs stay."""
        known = {path: file for path, file in self._files.items() if states.get(path) == file.state}
        new = {
            path: _File(state, read_relation_keys(path), now + self.settle)
            for path, state in states.items()
            if path not in known
        }
        self._files = known | new

    def denoise_settled(self, now: float, stop: threading.Event) -> None:
        """Denoise each group that has a new file and has been quiet for the settling time. No group spans folders."""
        folders: dict[Path, dict[Path, _File]] = defaultdict(dict)
        for path, file in self._files.items():
            folders[path.parent][path] = file
        for folder, files in folders.items():
            if stop.is_set() or all(file.is_handled for file in files.values()):
                continue
            groups = related_groups({path: file.ties for path, file in files.items()})
            settled = [path for group in groups if self._is_due(group, now) for path in group]
            if not settled:
                continue
            is_handled = self._denoise(folder, settled)
            for path in settled:
                files[path].is_handled = is_handled
                if not is_handled:
                    files[path].quiet_at = now + RETRY_SECONDS

    def _is_due(self, group: Sequence[Path], now: float) -> bool:
        """Whether a group has a new file and has settled. It is checked again, since the last listing may be old."""
        files = [self._files[path] for path in group]
        if all(file.is_handled for file in files) or any(file.quiet_at > now for file in files):
            return False
        return all(file_state(path) == file.state for path, file in zip(group, files, strict=True))

    def _denoise(self, folder: Path, files: Sequence[Path]) -> bool:
        """Denoise some files of one folder and log the outcome. Returns False if they are worth another try.

        A folder may be named after a patient, so the log calls it by a hash.
        """
        name = digest(folder=str(folder))[:8]
        output = self.output / folder.relative_to(self.source)
        try:
            plan = make_plan([Source(folder, only=files)], output, self.denoiser, self.options)
            outcome = run(plan, self.denoiser)
        except Exception as error:  # one folder must not stop the others
            log.error(
                "folder %s: %s", name, error_message(error) if isinstance(error, FILE_ERRORS) else type(error).__name__
            )
            return not isinstance(error, OSError)
        for caution, count in Counter(one.caution for one in outcome.cautions).items():
            log.warning("folder %s, %d of its files: %s", name, count, caution)
        for reason in {str(file.reason) for file in outcome.files if file.status is Status.FAILED}:
            log.error("folder %s: %s", name, scrub_quotes(reason, lambda _: "file"))
        counts = Counter(file.status.replace("_", " ") for file in outcome.files)
        log.info("folder %s: %s", name, ", ".join(f"{count} {status}" for status, count in counts.items()))
        return not outcome.is_disk_full
