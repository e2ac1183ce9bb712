"""The project's targets for speed, and how each is worked out from the timings of benchmarks.speed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

from benchmarks.timing import Usage

PEER_LIMIT_SECONDS = 90
"""A peer is stopped after this long, so a ratio to it may be a lower bound."""


class Work(StrEnum):
    """The rows of the benchmark that a target refers to."""

    STUDY = "DICOM study, 2,000 files of 64²"
    LARGE_STUDY = "DICOM study, 20,000 files of 64²"
    COLIN = "Colin27"
    COLIN_WITH_REPORT = "Colin27 with `--report`"
    LONG_COLIN = "Colin27, ten times the slices"
    INTERPOLATED = "512 × 512 × 60, acquired at 256 × 256"
    DIFFUSION = "diffusion, 96 × 112 × 48 × 33"
    LONG_DIFFUSION = "diffusion, 96 × 112 × 48 × 100"
    SHORT_FMRI = "fMRI, 64 × 64 × 36 × 30"
    FMRI = "fMRI, 64 × 64 × 36 × 300"
    RAW_3D = "3D raw, 256 × 256 × 176, 32 coils"


TIMES_AS_FAST_AS_RELEASE = {Work.STUDY: 2, Work.INTERPOLATED: 3, Work.RAW_3D: 2}
TIMES_AS_FAST_AS_PEER = {Work.COLIN: 2.2, Work.DIFFUSION: 2, Work.LONG_DIFFUSION: 2, Work.FMRI: 5}
"""Against the fastest peer of each row."""
RERUN = (Work.LARGE_STUDY, Work.LONG_COLIN, Work.RAW_3D)
"""One input of each format, whose first run takes over 15 seconds on two cores."""
TENFOLD = {Work.LARGE_STUDY: Work.STUDY, Work.FMRI: Work.SHORT_FMRI, Work.LONG_COLIN: Work.COLIN}
"""Inputs with ten times the files, volumes and slices of another."""


@dataclass(frozen=True)
class Runs:
    """A command's first run and, where that was timed too, the same command again with all done."""

    first: Usage
    again: Usage | None = None


@dataclass(frozen=True)
class Timing:
    """All that was measured for one row of the benchmark."""

    ours: Runs
    release: Runs | None
    peer_seconds: Mapping[str, float]


@dataclass(frozen=True)
class Target:
    """A measured quantity, and the bound that it should keep."""

    work: str
    quantity: str
    measured: float
    bound: float
    is_upper_bound: bool

    @property
    def is_met(self) -> bool:
        return self.measured <= self.bound if self.is_upper_bound else self.measured >= self.bound


def targets(timings: Mapping[str, Timing], threads: int) -> Iterator[Target]:
    """Yield every target whose rows were timed."""
    seconds = {work: timing.ours.first.seconds for work, timing in timings.items()}
    for work, factor in TIMES_AS_FAST_AS_PEER.items():
        if work in timings and (peers := timings[work].peer_seconds):
            fastest = min(peers, key=peers.get)
            quantity = f"times as fast as {fastest}{', at least' * (peers[fastest] >= PEER_LIMIT_SECONDS)}"
            yield Target(work, quantity, peers[fastest] / seconds[work], factor, is_upper_bound=False)
    for work, factor in TIMES_AS_FAST_AS_RELEASE.items():
        if work in timings and (release := timings[work].release):
            yield Target(
                work, "times as fast as 0.6.0", release.first.seconds / seconds[work], factor, is_upper_bound=False
            )
    if Work.STUDY in timings:
        busy = 100 * timings[Work.STUDY].ours.first.busy_fraction(threads)
        yield Target(Work.STUDY, "cores busy, %", busy, 85, is_upper_bound=False)
    if Work.RAW_3D in timings:
        gigabytes = timings[Work.RAW_3D].ours.first.megabytes / 1000
        yield Target(Work.RAW_3D, "peak memory, GB", gigabytes, 6, is_upper_bound=True)
    for work in RERUN:
        if work in timings and (again := timings[work].ours.again):
            percent = 100 * again.seconds / seconds[work]
            yield Target(work, "again with all done, % of the first run", percent, 10, is_upper_bound=True)
    if Work.COLIN in timings and Work.COLIN_WITH_REPORT in timings:
        extra = 100 * (seconds[Work.COLIN_WITH_REPORT] / seconds[Work.COLIN] - 1)
        yield Target(Work.COLIN_WITH_REPORT, "extra time, %", extra, 15, is_upper_bound=True)
    for large, small in TENFOLD.items():
        if large in timings and small in timings:
            ratio = seconds[large] / seconds[small]
            yield Target(large, "times the time of a tenth of the input", ratio, 11, is_upper_bound=True)


def print_targets(timings: Mapping[str, Timing], threads: int) -> None:
    """Print a Markdown table of the targets."""
    print("\n| work | quantity | measured | target | met |\n" + "|---" * 5 + "|")
    for target in targets(timings, threads):
        bound = f"{'at most' if target.is_upper_bound else 'at least'} {target.bound}"
        verdict = "yes" if target.is_met else "no"
        print(f"| {target.work} | {target.quantity} | {target.measured:.2f} | {bound} | {verdict} |")
