"""Telling an instance that the archive will not take from an archive that takes nothing."""

import os
import time
from math import inf

import pytest
from scans import run
from simulated_node import SETTLE, source_of

from coil2coil.serve.delivery import MAX_REFUSED_RETRIES, PATIENCE_SECONDS
from coil2coil.serve.destination import Answer, Outcome


def arrived(sim):
    return sorted(map(source_of, sim.archive.stored.values()))


def test_an_instance_is_set_aside_while_others_get_through_and_can_be_retried(start):
    sim = start()
    sim.archive.never_takes = {(1, 0), (1, 1)}
    sim.send(1, range(2))
    sim.wait(SETTLE, *[60] * 10)
    assert (sim.status.n_instances_to_deliver, sim.status.failures) == (2, {})  # the archive may just be full
    sim.send(2, range(2))
    sim.wait(SETTLE)
    assert (arrived(sim), sim.status.failures) == ([(2, 0), (2, 1)], {})
    sim.wait(PATIENCE_SECONDS)
    status = run("serve", "status", "--spool", sim.root, fails=True, stream="out")
    assert "to deliver: 0" in status and "2 instances  the destination answered 0xA700" in status
    sim.archive.never_takes = set()
    run("serve", "retry", "--spool", sim.root)
    sim.wait()
    assert (len(arrived(sim)), sim.status.failures) == (4, {})


def test_a_full_archive_is_not_flooded_and_nothing_is_set_aside_as_it_frees_room(start):
    sim = start()
    sim.archive.room = 0
    sim.send(1, range(20))
    sim.wait(SETTLE)
    assert sim.archive.n_tries == 20
    sim.wait(*[1] * 123)  # pauses of 1, 2, 4, 8, 16, 32 and 60 seconds
    assert sim.archive.n_tries == 20 + 7 * MAX_REFUSED_RETRIES
    for _ in range(5):
        sim.archive.room = 4
        sim.wait(60, 60)
    assert (len(arrived(sim)), sim.status.failures) == (20, {})


def test_an_archive_that_recovers_within_a_round_has_nothing_set_aside(start):
    sim = start()
    sim.archive.room, store = 0, sim.archive.store
    sim.send(1, range(4))
    sim.wait(SETTLE, 60, 60)

    def recovering(path):
        answer = store(path)
        sim.archive.room = inf
        return answer

    sim.archive.store = recovering
    sim.wait(60, 60)
    assert (len(arrived(sim)), sim.status.failures) == (4, {})


@pytest.mark.parametrize("harm", ["hangs", "goes down"])
def test_a_series_that_harms_the_archive_holds_up_no_other(start, harm):
    sim = start()
    sim.archive.never_takes, store = {(1, index) for index in range(5)}, sim.archive.store
    sim.send(1, range(5))
    sim.now += 1
    sim.send(2, range(2))

    def harmed(path):
        if (answer := store(path)).outcome is not Outcome.REFUSED:
            return answer
        sim.now += 60 if harm == "hangs" else 0
        sim.archive.is_up = harm == "hangs"
        return Answer(Outcome.REFUSED, "silence")

    sim.archive.store = harmed
    sim.wait(SETTLE)
    sim.archive.is_up = True
    sim.wait(1)
    assert arrived(sim) == [(2, 0), (2, 1)]
    assert sim.archive.n_tries <= 4


def test_status_fails_when_something_has_waited_too_long(start):
    sim = start()
    sim.archive.is_up = False
    sim.send(1, [0])
    sim.wait(SETTLE, 100)
    assert sim.status.longest_wait == 100
    (output,) = sim.root.glob("out/*/*.dcm")
    os.utime(output, (time.time() - 7500,) * 2)
    assert "oldest:     2:05:" in run("serve", "status", "--spool", sim.root, fails=True, stream="out")
    run("serve", "status", "--spool", sim.root, "--max-wait", 180)
