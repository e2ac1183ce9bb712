"""Finding the volume files that belong together: a magnitude and its phase, and the echoes of one scan."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from coil2coil.formats import bids
from coil2coil.formats.names import split_ending
from coil2coil.series.series import Product
from coil2coil.study.image_job import ImageJob
from coil2coil.study.job import Status

FEWEST_ECHOES = 3
"""A phase is denoised, and so written, only where there are enough echoes to see that it evolves smoothly."""
PART = r"(?i)_part-(mag|phase)(?=_)|(^|[_.\- ])(mag|magnitude|ph|pha|phase)(?=\d?$)"


def pair(jobs: Sequence[ImageJob], *, separately: bool) -> None:
    magnitudes, phases, echoes = defaultdict(list), defaultdict(list), defaultdict(list)
    for job in jobs:
        if job.is_phase and "EchoTime2" not in job.fields and not job.is_left_out:  # else a difference of two phases
            phases[_without(PART, job.entry.source)].append(job)
        elif job.pending:
            magnitudes[_without(PART, job.entry.source)].append(job)
            number = bids.entities(job.entry.source.name).get("echo", "")
            # Files with time points are each a series over time, whose statistics must hold.
            if number.isdecimal() and np.prod(job.file.shape[3:]) == 1 and not separately:
                grid = job.file.shape, job.file.is_complex, np.round(np.asarray(job.file.affine, float), 2).tobytes()
                echoes[_without(r"_echo-\d+", job.entry.source), grid].append((int(number), job))
    for members in echoes.values():
        in_order = [job for _, job in sorted(members, key=lambda member: member[0])]
        for job in in_order:
            job.echoes = list(in_order)
    for name, (magnitude, *others) in magnitudes.items():
        if not others and len(phases[name]) == 1:
            magnitude.phase = phase = phases[name][0]
            if len(magnitude.echoes) * np.prod(magnitude.file.shape[3:]) >= FEWEST_ECHOES and not separately:
                phase.entry.settle(Status.PENDING)
                phase.echoes = magnitude.echoes
                phase.entry.outputs = {p: path for p, path in phase.entry.outputs.items() if p is not Product.NOISE}


def _without(pattern: str, path: Path) -> Path:
    stem, ending = split_ending(path.name)
    return path.with_name(f"{re.sub(pattern, '', stem)} {ending}")
