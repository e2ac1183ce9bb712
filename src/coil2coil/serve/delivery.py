"""Delivering the spool's outputs, each on its own and for as long as it takes.

A status does not tell whether the fault lies with the instance or with the destination: archives answer 0xA700 to an
instance that they will never take, and 0xC000 when their disk is full. So delivery goes in rounds, the oldest series
first, and what becomes of the other instances decides. A refused instance is *overtaken* when the destination accepts
another one later in the same round. It is set aside once it is still refused some time after that, in a round where
every refused instance has been overtaken. A destination that is down or full lets none overtake, so all go on waiting.
"""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from coil2coil.serve.destination import Destination, Outcome
from coil2coil.serve.series_folder import instances_in
from coil2coil.serve.spool import Spool

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1, 60
"""The pause between rounds doubles while nothing gets through. A new series starts a round at once."""
PATIENCE_SECONDS = 30
"""How long an instance is still tried after it was first overtaken."""
MAX_VAIN_RETRIES, MAX_VAIN_SECONDS = 10, 10
"""A round goes on to the next series after so many retries in a row were refused, or refusals took so long."""
log = logging.getLogger("coil2coil")


@dataclass
class _Refusals:
    """What has become of one instance so far."""

    count: int = 0
    reason: str = ""
    overtaken_at: float | None = None


@dataclass
class _Round:
    refused: list[Path] = field(default_factory=list)
    n_overtaken: int = 0  # the first so many of `refused`
    n_stored: int = 0
    is_unreachable: bool = False


class Delivery:
    def __init__(self, spool: Spool, destination: Destination) -> None:
        self.spool, self.destination = spool, destination
        self._refusals: dict[Path, _Refusals] = {}
        self._outages: Counter[Path] = Counter()  # how often the destination went down on an instance of a batch
        self._seen: set[Path] = set()
        self._pause, self._due = 0.0, 0.0

    def step(self) -> None:
        """Make a round, if one is due."""
        batches = self.spool.batches()
        is_due = self.spool.clock() >= self._due or not self._seen.issuperset(batches)
        self._seen = set(batches)
        self._outages = Counter({batch: self._outages[batch] for batch in batches})
        if not (batches and is_due):
            return
        this_round = _Round()
        try:
            for batch in sorted(batches, key=self._outages.__getitem__):
                if not this_round.is_unreachable:
                    self._send(batch, this_round)
        finally:
            self.destination.release()
        self._judge(this_round)
        self._seen &= set(self.spool.batches())  # one that a retry brings back counts as new
        has_gone_well = this_round.n_stored or not (this_round.refused or this_round.is_unreachable)
        self._pause = FIRST_PAUSE_SECONDS if has_gone_well else max(FIRST_PAUSE_SECONDS, 2 * self._pause)
        self._pause = min(self._pause, LONGEST_PAUSE_SECONDS)
        self._due = self.spool.clock() + self._pause

    def _send(self, batch: Path, this_round: _Round) -> None:
        """Those that were refused least go first, so that each instance has its turn."""
        outcomes: Counter[Outcome] = Counter()
        n_vain_retries, last_success = 0, self.spool.clock()
        for path in sorted(instances_in(batch), key=lambda path: self._refusals.get(path, _Refusals()).count):
            answer = self.destination.store(path)
            outcomes[answer.outcome] += 1
            if answer.outcome is Outcome.UNREACHABLE:
                log.warning("%s; %d series wait", answer.reason, len(self._seen))
                this_round.is_unreachable = True
                if this_round.refused[this_round.n_overtaken :]:
                    self._outages[this_round.refused[-1].parent] += 1
                break
            if answer.outcome is Outcome.UNSENDABLE:
                self._set_aside(batch, [path], answer.reason)
            elif answer.outcome is Outcome.REFUSED:
                refusals = self._refusals.setdefault(path, _Refusals())
                refusals.count, refusals.reason = refusals.count + 1, answer.reason
                this_round.refused.append(path)
                n_vain_retries += refusals.count > 1 and refusals.overtaken_at is None
                if n_vain_retries >= MAX_VAIN_RETRIES or self.spool.clock() - last_success > MAX_VAIN_SECONDS:
                    break
            else:
                self.spool.remove_output(path)
                self._refusals.pop(path, None)
                this_round.n_stored += 1
                this_round.n_overtaken = len(this_round.refused)
                n_vain_retries, last_success = 0, self.spool.clock()
        self.spool.remove_if_empty(batch)
        n_warnings = outcomes[Outcome.STORED_WITH_A_WARNING]
        if n_stored := outcomes[Outcome.STORED] + n_warnings:
            log.info("delivered %d instances, %d with a warning", n_stored, n_warnings)

    def _judge(self, this_round: _Round) -> None:
        """Set aside what the destination refuses although it takes everything else."""
        now, refused = self.spool.clock(), {path: self._refusals[path] for path in this_round.refused}
        for reason, count in Counter(one.reason for one in refused.values()).items():
            log.warning("%s for %d instances", reason, count)
        for path in this_round.refused[: this_round.n_overtaken]:
            if refused[path].overtaken_at is None:
                refused[path].overtaken_at = now
        if this_round.is_unreachable or any(one.overtaken_at is None for one in refused.values()):
            return
        given_up = defaultdict(list)
        for path, one in refused.items():
            if one.overtaken_at is not None and now - one.overtaken_at >= PATIENCE_SECONDS:
                given_up[path.parent, one.reason].append(path)
        for (batch, reason), paths in given_up.items():
            self._set_aside(batch, paths, reason)
            self.spool.remove_if_empty(batch)

    def _set_aside(self, batch: Path, paths: list[Path], reason: str) -> None:
        log.error("kept as %s: %s", self.spool.set_outputs_aside(batch, paths, reason), reason)
        for path in paths:
            self._refusals.pop(path, None)
