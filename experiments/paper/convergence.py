"""Doubling the length of training until the gaps between the methods stand still, or the hours are spent.

Each length is a fresh run with the whole schedule of the learning rate. What comes next follows from the results
alone, so the search resumes wherever it was stopped.
"""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from experiments.paper.design import CONVERGED_METHODS, METHODS, Design, Run
from experiments.paper.results import Results

TOLERANCE_DB = 0.1
"""Training has converged when a run twice as long moves no gap in pSNR by more than this."""


class Status(StrEnum):
    """Where the search stands. The values are for the report."""

    RUNNING = "the next length has not finished"
    CONVERGED = "converged"
    OUT_OF_HOURS = "not converged, and the next length would exceed the hours"
    AT_LIMIT = "not converged at the budget's greatest length"


@dataclass(frozen=True)
class Search:
    """The state of the search.

    Attributes:
        doublings: The greatest length at which all the leading runs have finished.
        status: Whether they go on from there, or why not.
        pending: The runs to train next. It is empty when nothing is left to do.
    """

    doublings: int
    status: Status
    pending: list[Run]


def leading_runs(design: Design, doublings: int) -> list[Run]:
    """Return the runs whose gaps decide convergence."""
    return [design.run(method, doublings=doublings) for method in CONVERGED_METHODS]


def following_runs(design: Design, doublings: int) -> list[Run]:
    """Return the other runs that the claims compare those with: the rest of Table I, and the reference of c2c-null."""
    others = [design.run(method) for method in METHODS if method not in CONVERGED_METHODS]
    return [run.doubled(doublings) for run in (*others, design.optimal[0])]


def largest_gap_change(results: Results, doublings: int) -> float:
    """Return the most that any gap between two leading methods moved, in dB, from half this length to this length.

    If method i gained dᵢ, the gap between i and j moved by dᵢ − dⱼ, so the answer is max d − min d. The scores are the
    mean pSNR of the test people, since those are the gaps that are reported. It is NaN if a run is missing.
    """
    runs = leading_runs(results.design, doublings)
    return float(np.ptp([results.mean(run) - results.mean(run.doubled(doublings - 1)) for run in runs]))


def spent_core_hours(results: Results) -> float:
    """Return the cost of the leading runs at every length, and of the following runs beyond the first."""
    design = results.design
    runs = leading_runs(design, 0)
    for doublings in range(1, results.budget.max_doublings + 1):
        runs += leading_runs(design, doublings) + following_runs(design, doublings)
    return results.core_hours(runs)


def search(results: Results) -> Search:
    """Say what to train next. The budget's own length must have finished first.

    The leading runs double their length together. When they stop, the following runs are given the same length, or
    the greatest that the hours still allow. A length is begun only if all its runs are expected to fit, because a
    method that trained for longer than the others cannot be compared with them.
    """
    design, budget = results.design, results.budget
    reached = results.longest_common_length(leading_runs(design, 0))
    if unfinished := results.missing(leading_runs(design, 0) + following_runs(design, 0)):
        return Search(reached, Status.RUNNING, unfinished)
    if reached and largest_gap_change(results, reached) <= TOLERANCE_DB:
        status = Status.CONVERGED
    elif reached == budget.max_doublings:
        status = Status.AT_LIMIT
    elif _may_train(results, leading_runs(design, reached + 1), known_length=reached):
        return Search(reached, Status.RUNNING, results.missing(leading_runs(design, reached + 1)))
    else:
        status = Status.OUT_OF_HOURS
    for doublings in range(reached, 0, -1):
        runs = following_runs(design, doublings)
        if _may_train(results, runs, known_length=0):
            return Search(reached, status, results.missing(runs))
    return Search(reached, status, [])


def _may_train(results: Results, runs: list[Run], known_length: int) -> bool:
    """Say whether runs of one length have been begun already, or would fit into the hours that are left.

    Their cost is projected from that of the same runs with `known_length` doublings.
    """
    if len(results.missing(runs)) < len(runs):
        return True
    known_cost = results.core_hours(run.doubled(known_length) for run in runs)
    expected_cost = known_cost * 2 ** (runs[0].doublings - known_length)
    return spent_core_hours(results) + expected_cost <= results.budget.core_hours
