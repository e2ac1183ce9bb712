"""How many cores and how much memory this process may use."""

import os
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import joblib
import psutil
from threadpoolctl import threadpool_limits

SCHEDULER_VARIABLES = ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC")
OWN_CONTROL_GROUPS, CONTROL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
MEMORY_LIMITS = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""The file that holds a control group's limit, by controller. Version 2 has one controller, without a name."""
PARENT_POLL_SECONDS = 0.1


def usable_cores() -> int:
    """The lowest of the limits set by CPU affinity, a container and a scheduler."""
    granted = [int(value) for name in SCHEDULER_VARIABLES if (value := os.environ.get(name, "")).isdigit()]
    return max(1, min([joblib.cpu_count(), *granted]))


def usable_memory() -> int:
    """The bytes that are free, or fewer where a container or a scheduler has set a limit through a control group."""
    limits = [psutil.virtual_memory().available]
    for line in OWN_CONTROL_GROUPS.read_text().splitlines() if OWN_CONTROL_GROUPS.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller in MEMORY_LIMITS:
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # it is not visible from here, or its limit is "max"
                    limits.append(int((CONTROL_GROUPS / controller / folder / MEMORY_LIMITS[controller]).read_text()))
    return min(limits)


class _SingleThreadedBlas:
    """Within `with`, BLAS and LAPACK use one thread, for code that runs on threads of its own.

    Each would otherwise start as many again, which spin while they wait for each other. The setting is that of the
    whole process, so it is put back when the last of any number of users leaves.
    """

    def __init__(self) -> None:
        self._lock, self._n_users, self._limits = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_users:
                self._limits.enter_context(threadpool_limits(1, "blas"))
            self._n_users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._n_users -= 1
            if not self._n_users:
                self._limits.close()


single_threaded_blas = _SingleThreadedBlas()


def end_with_parent(parent: int) -> None:
    """Make a worker process end when the process `parent` does. It would otherwise outlive a killed run."""

    def watch() -> None:
        while os.getppid() == parent and psutil.pid_exists(parent):  # on Windows, an orphan keeps its parent's id
            time.sleep(PARENT_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
