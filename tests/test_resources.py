from contextlib import ExitStack

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from coil2coil.resources import SCHEDULER_VARIABLES, single_threaded_blas, usable_cores


@pytest.mark.parametrize(("granted", "cores"), [("", 64), ("6", 6), ("100", 64), ("4,2", 64)])
def test_the_lowest_of_the_machines_and_the_schedulers_limit_counts(monkeypatch, granted, cores):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    for name in SCHEDULER_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", granted)
    assert usable_cores() == cores


def test_blas_has_one_thread_until_its_last_user_leaves():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"), ExitStack() as first, ExitStack() as second:
        before = threads()
        first.enter_context(single_threaded_blas)
        second.enter_context(single_threaded_blas)
        first.close()
        assert threads() <= {1}
        second.close()
        assert threads() == before
