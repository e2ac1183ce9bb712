"""Reading the noise level that a user states: a number, a map of σ, or a scan acquired without RF."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from coil2coil.errors import InputError
from coil2coil.formats import file_types
from coil2coil.formats.volumes.volume_file import open_file
from coil2coil.series.noise_level import NoiseLevel
from coil2coil.series.series import Series
from coil2coil.study import input_files


def number_or_path(text: str | float | Path) -> float | Path:
    """Interpret a noise level as the user states it: text that reads as a number is one, and any other is a path."""
    try:
        return text if isinstance(text, Path) else float(text)
    except ValueError:
        return Path(str(text))


def read_noise_level(noise_level: str | float | Path | None, noise_scan: str | Path | None) -> NoiseLevel | None:
    """Return the noise level from a number, a map of σ or a scan without RF, or None if none of them is given."""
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
    """Open a volume file, or a DICOM file or folder, as one series. `option_takes` begins the message if that fails."""
    path = file_types.first_part(path)
    if path.is_file() and file_types.is_volume_file(path):
        with open_file(path).open() as series:
            yield series
        return
    files = [file for file in input_files.files_at(path) if file.is_file() and file_types.is_dicom(file)]
    if not files:
        raise InputError(f"{option_takes} a volume file or a DICOM series that exists; check the path")
    yield _dicom_series(files, option_takes)


def _dicom_series(files: list[Path], option_takes: str) -> Series:
    """Open DICOM files that hold magnitude images on one grid. Any phase images among them are left out."""
    from coil2coil.formats.dicom.instance import describe_file
    from coil2coil.formats.dicom.series import DicomSeries

    # A noise scan or a map would normally be skipped, so here every image but a phase is taken for a magnitude.
    magnitudes = [file for file in files if not describe_file(file, force=True).phases]
    series = DicomSeries([describe_file(file, force=True, assume=True) for file in magnitudes])
    if len(series.groups) != 1:
        raise InputError(f"{option_takes} magnitude images on one grid; give a folder that holds only that series")
    return series.series(series.groups[0])
