"""Matching magnitude slices with their phase, which scanners put in the same series or in the next."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from coil2coil.formats.dicom.instance import Instance
from coil2coil.formats.dicom.slices import NO_TIME_OF_DAY, Slice

GEOMETRY_DECIMALS = 2
"""A magnitude and its phase must agree in position, orientation and spacing to this many decimals."""


class PhaseIndex:
    """An index of the phase slices of one study."""

    def __init__(self, instances: Iterable[Instance]) -> None:
        self._by_key: dict[Hashable, dict[tuple[str, int], Slice]] = defaultdict(dict)
        for instance in instances:
            for phase in instance.phases:
                for key in _matching_keys(phase):
                    self._by_key[key].setdefault((instance.uid, phase.frame), phase)  # copies of a file count once

    def of(self, magnitude: Slice) -> list[Slice]:
        """Return the phase slices that could belong to a magnitude slice. More than one means that it is ambiguous."""
        for key in _matching_keys(magnitude):
            if phases := self._by_key.get(key):
                return list(phases.values())
        return []


def _matching_keys(one: Slice) -> list[Hashable]:
    """Return the keys that a slice shares with its other component: first within its series, then within its study.

    The two agree in geometry, echo, coil, counters and time of day. A match across series needs that time to be stated,
    since nothing else tells a phase from that of a repeated scan.
    """
    if not one.position:
        return []
    geometry = tuple(round(x, GEOMETRY_DECIMALS) for x in (*one.position, *one.orientation, *one.spacing))
    contrast = one.echo, one.contrast.temporal_position, one.contrast.inversion_time, one.contrast.b_value
    acquisition = one.shape, geometry, contrast, one.labels.coil, one.time.trigger_time, one.time.time_of_day
    series = one.instance.series
    keys: list[Hashable] = [(acquisition, series)]
    if one.time.time_of_day != NO_TIME_OF_DAY:
        keys.append((acquisition, series.study, series.frame_of_reference, series.patient_id))
    return keys
