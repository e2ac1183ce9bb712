import joblib
import pytest

from coil2coil.cores import SCHEDULER_VARIABLES, usable_cores


@pytest.mark.parametrize(("granted", "cores"), [("", 64), ("6", 6), ("100", 64), ("4,2", 64)])
def test_the_lowest_of_the_machines_and_the_schedulers_limit_counts(monkeypatch, granted, cores):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    for name in SCHEDULER_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", granted)
    assert usable_cores() == cores
