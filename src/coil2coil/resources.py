"""The cores and memory that this process may use, and control over its threads and worker processes."""

import os
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import joblib
import psutil
from threadpoolctl import threadpool_limits

SCHEDULER_VARIABLES = ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC")
"""The variables in which OpenMP, Slurm, Grid Engine, PBS and LSF state how many cores a job was granted."""
OWN_CONTROL_GROUPS, CONTROL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
MEMORY_LIMITS = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""The file that holds a control group's limit, by controller. Version 2 has one controller, without a name."""
PARENT_POLL_SECONDS = 0.1


def usable_cores() -> int:
    """Return the number of cores to use: the lowest of the limits set by CPU affinity, a container and a scheduler."""
    granted = [int(value) for name in SCHEDULER_VARIABLES if (value := os.environ.get(name, "")).isdigit()]
    return max(1, min([joblib.cpu_count(), *granted]))


def usable_memory() -> int:
    """Return the bytes of memory that are free, or the limit of a Linux control group if that is lower.

    Containers and schedulers set such limits. One on any group above this process's own applies too.
    """
    limits = [psutil.virtual_memory().available]
    memberships = OWN_CONTROL_GROUPS.read_text().splitlines() if OWN_CONTROL_GROUPS.exists() else []
    for line in memberships:
        _, controller, group = line.split(":", 2)
        if controller in MEMORY_LIMITS:
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # it is not visible from here, or its limit is "max"
                    limits.append(int((CONTROL_GROUPS / controller / folder / MEMORY_LIMITS[controller]).read_text()))
    return min(limits)


class _SingleThreadedBlas:
    """A context manager within which BLAS and LAPACK use one thread, for code that runs threads of its own.

    Otherwise each of those threads would start a pool of BLAS threads, which spin while they wait for each other. The
    setting belongs to the whole process, so it is restored only when the last user leaves.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_users = 0
        self._limits = ExitStack()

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
