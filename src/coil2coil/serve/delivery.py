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

FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 1, 60
"""The pause between rounds doubles while nothing gets through. A new series starts a round at once."""
PATIENCE_SECONDS = 30
"""How long an instance is still tried after it was first overtaken."""
MAX_REFUSED_RETRIES, MAX_REFUSING_SECONDS = 10, 10
"""A round goes on to the next series after so many retries in a row were refused, or refusals took so long."""
log = logging.getLogger("coil2coil")


@dataclass
class _Refusals:
    """How often the destination has refused one instance, why it last did, and when that was first overtaken."""

    count: int = 0
    reason: str = ""
    overtaken_at: float | None = None


@dataclass
class _Round:
    """The outcome so far of one pass over the outputs that wait."""

    refused: list[Path] = field(default_factory=list)
    n_overtaken: int = 0  # how many of `refused`, from the first, were followed by an accepted instance
    n_stored: int = 0
    is_unreachable: bool = False


class Delivery:
    """Sends the batches in a spool to one destination. A batch is a folder with the outputs of one series."""

    def __init__(self, spool: Spool, destination: Destination) -> None:
        self.spool, self.destination = spool, destination
        self._refusals: dict[Path, _Refusals] = {}
        self._outages: Counter[Path] = Counter()  # how often the destination went down on an instance of a batch
        self._known_batches: set[Path] = set()
        self._pause = 0.0
        self._next_round_at = 0.0

    def step(self) -> None:
        """Make a round if the pause is over or a new batch has come. Batches that preceded an outage go last."""
        batches = self.spool.batches()
        is_due = self.spool.clock() >= self._next_round_at or not self._known_batches.issuperset(batches)
        self._known_batches = set(batches)
        self._outages = Counter({batch: self._outages[batch] for batch in batches})
        if not (batches and is_due):
            return
        this_round = _Round()
        try:
            for batch in sorted(batches, key=self._outages.__getitem__):
                if not this_round.is_unreachable:
                    self._send_batch(batch, this_round)
        finally:
            self.destination.release()
        self._set_aside_overtaken(this_round)
        self._known_batches &= set(self.spool.batches())  # one that a retry brings back counts as new
        has_gone_well = this_round.n_stored or not (this_round.refused or this_round.is_unreachable)
        self._pause = FIRST_PAUSE_SECONDS if has_gone_well else max(FIRST_PAUSE_SECONDS, 2 * self._pause)
        self._pause = min(self._pause, MAX_PAUSE_SECONDS)
        self._next_round_at = self.spool.clock() + self._pause

    def _send_batch(self, batch: Path, this_round: _Round) -> None:
        """Send a batch's instances. Those that were refused least often go first, so that each has its turn."""
        outcomes: Counter[Outcome] = Counter()
        n_refused_retries, last_success = 0, self.spool.clock()
        for path in sorted(instances_in(batch), key=lambda path: self._refusals.get(path, _Refusals()).count):
            answer = self.destination.store(path)
            outcomes[answer.outcome] += 1
            if answer.outcome is Outcome.UNREACHABLE:
                log.warning("%s; %d series wait", answer.reason, len(self._known_batches))
                this_round.is_unreachable = True
                # If the last instance before the outage was refused, it may have brought the destination down.
                if len(this_round.refused) > this_round.n_overtaken:
                    self._outages[this_round.refused[-1].parent] += 1
                break
            if answer.outcome is Outcome.UNSENDABLE:
                self._set_aside(batch, [path], answer.reason)
            elif answer.outcome is Outcome.REFUSED:
                refusals = self._refusals.setdefault(path, _Refusals())
                refusals.count += 1
                refusals.reason = answer.reason
                this_round.refused.append(path)
                if refusals.count > 1 and refusals.overtaken_at is None:
                    n_refused_retries += 1
                if n_refused_retries >= MAX_REFUSED_RETRIES or self.spool.clock() - last_success > MAX_REFUSING_SECONDS:
                    break
            else:
                self.spool.remove_output(path)
                self._refusals.pop(path, None)
                this_round.n_stored += 1
                this_round.n_overtaken = len(this_round.refused)
                n_refused_retries, last_success = 0, self.spool.clock()
        self.spool.remove_if_empty(batch)
        n_warnings = outcomes[Outcome.STORED_WITH_A_WARNING]
        if n_stored := outcomes[Outcome.STORED] + n_warnings:
            log.info("delivered %d instances, %d with a warning", n_stored, n_warnings)

    def _set_aside_overtaken(self, this_round: _Round) -> None:
        """Set aside the instances that the destination keeps refusing although it accepts everything else."""
        now = self.spool.clock()
        refused = {path: self._refusals[path] for path in this_round.refused}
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
        """Move outputs to the spool's failures, where they wait for the operator."""
        log.error("kept as %s: %s", self.spool.set_outputs_aside(batch, paths, reason), reason)
        for path in paths:
            self._refusals.pop(path, None)
