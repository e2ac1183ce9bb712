"""Matching magnitude slices with their phase, which scanners put in the same series or in the next."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from coil2coil.formats.dicom.instance import Instance, Slice


class Phases:
    """The phase slices of one study."""

    def __init__(self, instances: Iterable[Instance]) -> None:
        self._found: dict[Hashable, dict[tuple[str, int], Slice]] = defaultdict(dict)
        for one in (one for instance in instances for one in instance.phases):
            for key in _keys(one):
                self._found[key].setdefault((one.instance.uid, one.frame), one)  # copies count once

    def of(self, magnitude: Slice) -> list[Slice]:
        """Those that were acquired with it. Only a single one is a match."""
        return next((list(found.values()) for key in _keys(magnitude) if (found := self._found.get(key))), [])


def _keys(one: Slice) -> list[Hashable]:
    """Within its series a phase has the same place, echo and counters. Across series, the same time of day too."""
    if not one.position:
        return []
    place = one.shape, tuple(round(x, 2) for x in (*one.position, *one.orientation, *one.spacing))
    same = place, one.echo, one.contrast[2:5], one.labels[0], one.time[-1]
    acquired, (study, _, _, reference, patient) = one.time[3], one.instance.series
    timed = [(same, acquired, study, reference, patient)] * (acquired != "None")
    return [(same, acquired, one.instance.series), *timed]
