"""The images that steer a run and are not denoised by it: a mask, a noise map and a noise scan."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from coil2coil.errors import InputError
from coil2coil.formats import names
from coil2coil.formats.volume_file import open_file
from coil2coil.series.noise_level import NoiseLevel
from coil2coil.series.region import Region
from coil2coil.series.series import Series
from coil2coil.study import discover


def read_mask(path: Path) -> Region:
    if not (path.is_file() and names.is_volume_file(path)):
        raise InputError("`mask` takes a NIfTI file, or one of its kin, that exists")
    with open_file(path).open() as series:
        voxels = np.abs(np.nan_to_num(series.read(0))) > 0
    if len(series.volumes) > 1 or not voxels.any():
        raise InputError("the mask is empty or has several volumes; give one volume that is not zero where to denoise")
    return Region(voxels, series.affine)


def number_or_path(text: str | float | Path) -> float | Path:
    """A noise level as a user states it."""
    try:
        return text if isinstance(text, Path) else float(text)
    except ValueError:
        return Path(str(text))


def read_noise_level(noise_level: str | float | Path | None, noise_scan: str | Path | None) -> NoiseLevel | None:
    """The level from a number or a map of σ, or else from a scan without RF. None where neither is given."""
    if noise_level is not None and noise_scan is not None:
        raise InputError("`noise_level` and `noise_scan` both give the noise level; leave one out")
    if noise_scan is not None:
        with _open(Path(noise_scan), "`noise_scan` takes") as series:
            return NoiseLevel.from_noise_scan(series)
    if noise_level is None:
        return None
    if not isinstance(level := number_or_path(noise_level), Path):
        return NoiseLevel.uniform(level)
    with _open(level, "`noise_level` takes a number, or") as series:
        return NoiseLevel.from_map(series)


@contextmanager
def _open(path: Path, option_takes: str) -> Iterator[Series]:
    path = names.first_part(path)
    if path.is_file() and names.is_volume_file(path):
        with open_file(path).open() as series:
            yield series
        return
    files = [file for file in (discover.walk([path]) if path.is_dir() else [path]) if file.is_file()]
    if not (files := [file for file in files if names.is_dicom(file)]):
        raise InputError(f"{option_takes} a volume file or a DICOM series that exists; check the path")
    yield _dicom_series(files, option_takes)


def _dicom_series(files: list[Path], option_takes: str) -> Series:
    from coil2coil.formats.dicom import reading
    from coil2coil.formats.dicom.instance import describe
    from coil2coil.formats.dicom.series import DicomSeries

    instances = []
    for file in files:
        header, load, room = reading.read(file, pixels=False), partial(reading.read, file), reading.room(file)
        # Its name and its values mark it as no image to denoise, which is as it should be. Only its phase is left out.
        if not describe(header, load, room, force=True).phases:
            instances.append(describe(header, load, room, force=True, assume=True))
    series = DicomSeries(instances)
    if len(series.groups) != 1:
        raise InputError(f"{option_takes} magnitude images on one grid; give a folder that holds only that series")
    return series.series(series.groups[0])
