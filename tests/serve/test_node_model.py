"""Slow senders, a refusing archive, a full spool and kills, in any order: each series arrives whole or is reported."""

import itertools
import os
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from unittest import mock

import pydicom
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from simulated_node import IDLE, SETTLE, Killed, SimulatedNode, instance, killed_after, source_of

from coil2coil.serve.intake import StoreStatus

N_SLICES = 3
kills = st.one_of(st.just(inf), st.just(inf), st.integers(0, 12), st.integers(0, 40))
senders = st.tuples(st.integers(1, 2), st.sampled_from(["gives up", "goes on", "mixes"]), st.integers(1, 6))


@dataclass
class Sender:
    """It keeps its association until it has tried all that it has to send, or, if it `gives_up`, until a refusal."""

    everything: list
    gives_up: bool
    owed: list  # not acknowledged
    to_try: list = field(default_factory=list)
    transfer: object = None


class NodeMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cleanup, numbers = ExitStack(), itertools.count()
        self.root = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))
        # Random names would order the series that are queued in one instant.
        self.cleanup.enter_context(mock.patch("secrets.token_hex", lambda n: f"{next(numbers):0{2 * n}x}"))
        self.sim, self.senders = None, []
        self.acknowledged, self.last_arrival, self.too_slow = set(), {}, set()

    @initialize(
        n_bytes=st.sampled_from([2**30, 30_000, 16_000]),
        room=st.sampled_from([inf, 0, 2]),
        never_takes=st.sets(st.tuples(st.sampled_from([1, 2, 11]), st.integers(0, N_SLICES - 1)), max_size=3),
        first=senders,
    )
    def start(self, n_bytes, room, never_takes, first):
        self.sim = SimulatedNode(self.root, n_bytes)
        self.sim.archive.room, self.sim.archive.never_takes = room, never_takes
        self.a_sender_begins(first)

    @property
    def connected(self):
        return [sender for sender in self.senders if sender.transfer]

    def attempt(self, action, kill):
        """What the action gives, or None if the node was killed in it and has started again."""
        try:
            with killed_after(kill):
                return action()
        except Killed:
            self.kill()
            return None

    def connect(self, sender, instances):
        sender.transfer, sender.to_try = self.sim.intake.begin(), list(instances)

    def send_next(self, sender, kill):
        series, index = source = sender.to_try.pop(0)
        statuses = self.attempt(lambda: self.sim.send(series, [index], sender.transfer), kill)
        if statuses == [StoreStatus.SUCCESS]:
            self.acknowledged.add(source)
            self.last_arrival[series] = self.sim.now
            sender.owed = [one for one in sender.owed if one != source]
        elif sender.gives_up:
            sender.to_try = []
        if sender.transfer and not sender.to_try:
            self.attempt(lambda: self.sim.intake.end(sender.transfer), kill)
            sender.transfer = None

    @precondition(lambda self: len(self.senders) < 4)
    @rule(drawn=senders)
    def a_sender_begins(self, drawn):
        n_series, manner, n = drawn
        first = 10 * len(self.senders) + 1
        everything = [(series, index) for series in range(first, first + n_series) for index in range(N_SLICES)]
        if manner == "mixes":
            everything.sort(key=lambda source: source[::-1])
        self.senders.append(sender := Sender(everything, manner == "gives up", everything))
        self.connect(sender, everything)
        self.send_some(sender, n, inf)

    @precondition(lambda self: self.connected)
    @rule(choice=st.integers(0, 3), n=st.integers(1, 4), kill=kills)
    def a_sender_goes_on(self, choice, n, kill):
        self.send_some(self.connected[choice % len(self.connected)], n, kill)

    def send_some(self, sender, n, kill):
        for _ in range(n):
            if sender.transfer:
                self.send_next(sender, kill)

    @precondition(lambda self: self.connected)
    @rule(choice=st.integers(0, 3), n_bytes=st.sampled_from([200, -100]))
    def a_sender_dies_within_a_message(self, choice, n_bytes):
        sender = self.connected[choice % len(self.connected)]
        uid, content = instance(*sender.to_try[0])
        self.sim.intake.note_cut_off(sender.transfer, uid, content[:n_bytes])
        self.sim.intake.end(sender.transfer)
        sender.transfer = None

    @precondition(lambda self: len(self.connected) < len(self.senders))
    @rule(choice=st.integers(0, 3), only_the_rest=st.booleans(), n=st.integers(1, 6), kill=kills)
    def a_sender_comes_back(self, choice, only_the_rest, n, kill):
        away = [sender for sender in self.senders if not sender.transfer]
        sender = away[choice % len(away)]
        self.connect(sender, sender.owed if only_the_rest and sender.owed else sender.everything)
        self.send_some(sender, n, kill)

    @rule(pauses=st.sampled_from([[1], [SETTLE], [SETTLE] * 4, [IDLE, 60]]), kill=kills)
    def time_passes(self, pauses, kill):
        for series, _ in (source for sender in self.connected for source in sender.to_try):
            if self.sim.now + sum(pauses) - self.last_arrival.get(series, inf) >= IDLE:
                self.too_slow.add(series)  # past the stated limit, so it may arrive in parts
        self.attempt(lambda: self.sim.wait(*pauses), kill)

    @rule(is_up=st.booleans(), room=st.sampled_from([0, 2, inf]))
    def the_archive_changes(self, is_up, room):
        self.sim.archive.is_up, self.sim.archive.room = is_up, room

    @precondition(lambda self: self.refused_outputs())
    @rule()
    def the_operator_retries(self):
        for name in self.refused_outputs():
            self.sim.spool.request_retry(name)

    @rule()
    def kill(self):
        for sender in self.senders:
            sender.transfer = None
        self.sim.restart()

    def refused_outputs(self):
        return [name for name, failure in self.sim.spool.failures().items() if failure.holds_outputs]

    def sources_in(self, names):
        return {
            source_of(pydicom.dcmread(path)) for name in names for path in self.sim.spool.failed(name).glob("*.dcm")
        }

    @invariant()
    def the_spool_knows_what_it_holds(self):
        assert self.sim.spool.budget.used == self.sim.n_bytes

    @invariant()
    def a_full_or_absent_archive_sets_nothing_aside(self):
        assert self.sources_in(self.refused_outputs()) <= self.sim.archive.never_takes

    def teardown(self):
        with self.cleanup:
            if self.sim:
                self.cleanup.callback(self.sim.stop)
                self.check_the_end()

    def check_the_end(self):
        sim, archive = self.sim, self.sim.archive
        self.time_passes([SETTLE] * 2, inf)
        for sender in self.connected:
            self.send_some(sender, len(sender.to_try), inf)
        self.time_passes([SETTLE] * 3, inf)
        self.a_full_or_absent_archive_sets_nothing_aside()
        archive.is_up, archive.room = True, inf
        sim.wait(IDLE, 60, 60)
        assert not sim.status.n_series_to_denoise
        waiting = {source_of(pydicom.dcmread(path)) for path in sim.root.glob("out/*/*.dcm")}
        assert waiting <= archive.never_takes, "an instance is held up by another"

        archive.never_takes = set()
        self.the_operator_retries()
        sim.wait(60)
        assert sim.status.longest_wait is None
        arrived, reported = archive.series(), self.sources_in(sim.status.failures)
        assert self.acknowledged <= reported.union(*(sources for *_, sources in arrived)), "an instance is lost"
        for *_, sources in arrived:
            assert len(sources) == N_SLICES or sources[0][0] in self.too_slow, "a partial series is in the archive"
        assert len({number for number, *_ in arrived}) == len(arrived)
        assert len({(text, sources[0][0]) for _, text, sources in arrived}) == len(arrived)


@mock.patch("os.fsync", lambda _: None)  # a kill, unlike a power cut, loses nothing that was written
def test_each_series_arrives_whole_or_is_reported():
    """COIL2COIL_EXAMPLES=1000 makes a longer search."""
    chosen = settings(
        max_examples=int(os.environ.get("COIL2COIL_EXAMPLES", 50)),
        stateful_step_count=20,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(NodeMachine, settings=chosen)
