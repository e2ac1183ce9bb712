"""Denoising one series of the spool, exactly as `coil2coil denoise` would."""

import errno
from dataclasses import dataclass, field
from pathlib import Path

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.serve.series_folder import SeriesFolder
from coil2coil.study.options import Options
from coil2coil.study.outcome import Status
from coil2coil.study.plan import make_plan
from coil2coil.study.run import run


@dataclass(frozen=True)
class Denoised:
    """The files that were written for a series, and the reason for each of its instances that failed."""

    outputs: list[Path] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)


def denoise_series(series: SeriesFolder, denoiser: Denoiser, scratch: Path) -> Denoised:
    """Denoise a series, with its study's phase images at hand, and write the outputs below `scratch`.

    Each output has its source's name. A full disk raises OSError.
    """
    sources = [folder.path for folder in (series, series.phase) if folder.path.exists()]
    outcome = run(make_plan(sources, scratch, denoiser, Options()), denoiser)
    if outcome.is_disk_full:
        raise OSError(errno.ENOSPC, "the disk is full")
    own = (file for file in outcome.files if file.entry.source.parent == series.path)
    files = [file for file in own if file.entry.source.suffix == ".dcm"]
    reasons = [str(file.reason) for file in files if file.status is Status.FAILED]
    return Denoised([file.entry.target for file in files if file.has_output], reasons)
