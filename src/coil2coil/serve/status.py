"""What a spool holds, as seen from outside the node."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from coil2coil.serve.disk_budget import free_on_disk
from coil2coil.serve.series_folder import Marker, instances_in
from coil2coil.serve.spool import Failure, Spool


@dataclass(frozen=True)
class SpoolStatus:
    """A snapshot of a spool, for `serve status`. The two dictionaries have the failures' IDs as their keys."""

    n_series_to_denoise: int
    n_instances_to_deliver: int
    longest_wait: float | None  # seconds, of an instance or an output; None if nothing waits
    is_full: bool  # the spool's limit has been reached, or its disk's
    failures: dict[str, Failure]
    n_failed_instances: dict[str, int]


def read_status(spool: Spool) -> SpoolStatus:
    """Survey a spool, which the node may be changing. A failure that is to be retried counts as waiting."""
    series = [one.path for one in spool.series() if not one.has(Marker.DENOISED)]
    outputs = [path for batch in spool.batches() for path in _instances(batch)]
    waiting = [*outputs, *(path for folder in series for path in _instances(folder))]
    n_series, n_outputs = len(series), len(outputs)
    for name, failure in spool.retries().items():
        waiting.append(spool.failed(f"{name}.retry"))
        if failure.holds_outputs:
            n_outputs += len(_instances(spool.failed(name)))
        else:
            n_series += 1
    times = []
    for path in waiting:
        with suppress(FileNotFoundError):  # the node has just dealt with it
            times.append(path.stat().st_mtime)
    failures = spool.failures()
    return SpoolStatus(
        n_series_to_denoise=n_series,
        n_instances_to_deliver=n_outputs,
        longest_wait=max(0, spool.clock() - min(times)) if times else None,
        is_full=spool.full_note.exists() or free_on_disk(spool.root) <= 0,
        failures=failures,
        n_failed_instances={name: len(_instances(spool.failed(name))) for name in failures},
    )


def _instances(folder: Path) -> list[Path]:
    """List a folder's instances, or none if the node has just removed the folder."""
    with suppress(FileNotFoundError):  # the node has just dealt with it
        return instances_in(folder)
    return []
