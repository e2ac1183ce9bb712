"""How many cores this process may use."""

import os

import joblib

SCHEDULER_VARIABLES = ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC")


def usable_cores() -> int:
    """The lowest of the limits set by CPU affinity, a container and a scheduler."""
    granted = [int(value) for name in SCHEDULER_VARIABLES if (value := os.environ.get(name, "")).isdigit()]
    return max(1, min([joblib.cpu_count(), *granted]))
