"""How many cores this process may use."""

import math
import os
from pathlib import Path

SCHEDULER_VARIABLES = ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC")


def _container_quota(cgroup: Path) -> list[int]:
    """Docker and Kubernetes limit CPU time, not the cores in view."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        if all((cgroup / name).is_file() for name in names):
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            return [math.ceil(int(quota) / int(period))] if quota.isdigit() else []
    return []


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The lowest of the limits set by CPU affinity, a scheduler and a container."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    granted = [int(value) for name in SCHEDULER_VARIABLES if (value := os.environ.get(name, "")).isdigit()]
    return max(1, min([visible, *granted, *_container_quota(cgroup)]))
