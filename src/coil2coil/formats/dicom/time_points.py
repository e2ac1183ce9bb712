"""Recognising a dynamic run that the scanner exported as a separate series for each time point."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

from pydicom.dataset import Dataset

from coil2coil.errors import InputError
from coil2coil.formats.dicom.reading import FrameAttributes, numbers, reporting_damage, terms
from coil2coil.hashing import digest

SPLIT_TERM = "MFSPLIT"
SPLIT_NUMBERS = 1000
"""Siemens XA numbers the volumes of series 7 as 7001, 7002 and on."""
MIN_TIME_POINTS = 3
"""Two series of one protocol are as likely to be a repeat, or a scan before and after contrast."""
MAX_INTERVAL = 300.0
"""Seconds between time points. The slowest dynamic scans, those of the breast, take about two minutes for each."""
MAX_UNMARKED_INTERVAL = 60.0
"""The same limit where nothing but their times marks them as one run. Slower scans may be a test and its retests."""
MAX_NUMBER_STEP = 3
"""A subtraction and a projection may be numbered between two time points."""
SAME_IN_A_RUN = (
    *("StudyInstanceUID", "FrameOfReferenceUID", "PatientID", "ProtocolName", "ScanningSequence", "SequenceName"),
    *("PulseSequenceName", "ImageType", "Rows", "Columns"),
)
TIME_IN_DESCRIPTION = re.compile(r"(?i)(?<![a-z])(?:TT ?= ?[\d.]+ ?s|(?:ph(?:ase)?|dyn(?:amic)?)[ _#]?\d+)")
"""Siemens adds the time to the centre of k-space, as in TT=218.8s, and GE the phase, as in Ph2."""
DYNAMIC_IN_DESCRIPTION = re.compile(rf"{TIME_IN_DESCRIPTION.pattern}|(?<![a-z])(?:dyn|dce|dsc|perf)")
SECONDS_PER_DAY = 86400
DATE_DIGITS = 8
"""A DICOM date and time begins with YYYYMMDD."""

SeriesId = TypeVar("SeriesId", bound=Hashable)


@dataclass(frozen=True)
class TimePoint:
    """What an image's header says about the run that its series may be one time point of."""

    run: str  # a hash of all that the series of one run have in common
    number: int  # its SeriesNumber
    time: float | None  # seconds since midnight
    counter: tuple[float, ...]  # its temporal position, or else its AcquisitionNumber
    is_dynamic: bool  # by its description
    is_split: bool  # whether the scanner says that it cut a multi-frame series up


def time_point(header: Dataset) -> TimePoint | None:
    """Read a header's time point. Returns None if it has no series number or is damaged, so its series stands alone."""
    with suppress(InputError), reporting_damage():
        if number := numbers(header.get("SeriesNumber")):
            frame, description = FrameAttributes(header, 0), str(header.get("SeriesDescription") or "")
            is_split = SPLIT_TERM in terms(header.get("ImageType"))
            date_and_time = str(frame.get("FrameContentSequence", "FrameAcquisitionDateTime") or "")
            return TimePoint(
                run=_run_digest(frame, TIME_IN_DESCRIPTION.sub("", description), is_split),
                number=int(number[0]),
                time=_seconds_since_midnight(date_and_time[DATE_DIGITS:] or str(header.get("AcquisitionTime") or "")),
                counter=numbers(header.get("TemporalPositionIdentifier")) or numbers(header.get("AcquisitionNumber")),
                is_dynamic=bool(DYNAMIC_IN_DESCRIPTION.search(description)),
                is_split=is_split,
            )
    return None


def runs(points: Mapping[SeriesId, TimePoint]) -> list[list[SeriesId]]:
    """Sort series that lie on one grid, each of a single time point, into runs in temporal order.

    A run is a chain of series of one protocol, each following closely on the one before. A series that is part of no
    run is returned as a list of its own.
    """
    alike = defaultdict(list)
    for series in sorted(points, key=lambda series: points[series].number):
        alike[points[series].run].append(series)
    found = []
    for members in alike.values():
        chains = [[members[0]]]
        for earlier, later in pairwise(members):
            if not _follows(points[earlier], points[later]):
                chains.append([])
            chains[-1].append(later)
        for chain in chains:
            is_run = points[chain[0]].is_split or len(chain) >= MIN_TIME_POINTS
            found += [chain] if is_run else [[series] for series in chain]
    return found


def _run_digest(frame: FrameAttributes, description: str, is_split: bool) -> str:
    """Hash the attributes that all the series of one run share. The description comes without its time stamp."""
    shared = {keyword: str(frame.dataset.get(keyword)) for keyword in SAME_IN_A_RUN}
    if is_split:
        del shared["SequenceName"]  # which holds the b-value in diffusion scans
    timing = [frame.numbers("MRTimingAndRelatedParametersSequence", one) for one in ("RepetitionTime", "FlipAngle")]
    return digest(**shared, timing=timing, description=description)


def _follows(earlier: TimePoint, later: TimePoint) -> bool:
    """Whether one series is the time point after another, going by their numbers, times, counters and descriptions."""
    step = later.number - earlier.number
    if later.is_split:
        is_same_source_series = earlier.number // SPLIT_NUMBERS == later.number // SPLIT_NUMBERS > 0
        return step == 1 or (step > 0 and is_same_source_series)
    if not 0 < step <= MAX_NUMBER_STEP:
        return False
    is_marked = later.is_dynamic or later.counter > earlier.counter
    if earlier.time is None or later.time is None or earlier.time == later.time:  # anonymisers remove or level them
        return is_marked
    interval = (later.time - earlier.time) % SECONDS_PER_DAY
    return interval <= (MAX_INTERVAL if is_marked else MAX_UNMARKED_INTERVAL)


def _seconds_since_midnight(time: str) -> float | None:
    """Parse a DICOM time, HHMMSS.FFFFFF, which old files write with colons. Returns None for anything else."""
    parts = re.match(r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)", time)
    if not parts:
        return None
    hours, minutes, seconds = parts.groups()
    return 3600 * int(hours) + 60 * int(minutes) + float(seconds)
