"""What Bruker's images and raw data share: a study's folders, and its parameter files as brukerapi reads them.

A study holds `subject` and one numbered folder for each scan. A scan's folder holds `acqp`, `method` and the raw
data, and below it each reconstruction has `pdata/N/2dseq` with its `visu_pars`.
"""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from coil2coil.errors import Skip
from coil2coil.formats.file_types import is_bruker_image

RAW_NAMES = ("fid", "rawdata.job0")
"""The raw data's file before ParaVision 360, and since. Further jobs hold navigators and the like."""

_SUBJECT_FIELDS = rb"##\$(?:VisuSubject(?:Name|Id|BirthDate)|SUBJECT_(?:name_string|id))=\(.*\)\s*<([^>]*)>"
_SEARCHED_BYTES = 2**22
_STUDY_DEPTH = 3
"""A study's folder lies at most this many levels above that of a data file, as in STUDY/SCAN/pdata/N."""
_WITHOUT_DATA = 2
"""brukerapi's stage of loading at which it has the parameters, and the shapes that follow from them."""


def is_paravision(path: Path) -> bool:
    """Whether a file has the name of ParaVision's raw data or of its images."""
    return path.name in RAW_NAMES or is_bruker_image(path)


def parameter_files(path: Path) -> list[Path]:
    """List the parameter files without which the data in `path` cannot be read."""
    return [path.with_name(name) for name in (["visu_pars"] if is_bruker_image(path) else ["acqp", "method"])]


def open_dataset(path: Path, *, with_data: bool = False) -> Any:
    """Open a `brukerapi.dataset.Dataset`. Raises Skip if the data are empty or incomplete, or brukerapi is missing."""
    if path.stat().st_size == 0:
        raise Skip("an empty file, as of a Bruker scan that was set up and never run")
    if missing := [file.name for file in parameter_files(path) if not file.is_file()]:
        raise Skip(f"Bruker data with no {' or '.join(missing)} file beside them; copy the scan's whole folder")
    if not find_spec("brukerapi"):
        raise Skip('Bruker data need the bruker extra; in the coil2coil folder, run: pip install ".[bruker]"')
    from brukerapi.dataset import Dataset

    return Dataset(path) if with_data else Dataset(path, load=_WITHOUT_DATA)


def parameter(dataset: Any, name: str, default: Any = ()) -> np.ndarray:
    """Return a parameter's values as a flat array, also where brukerapi gives a scalar."""
    return np.ravel(dataset[name].value if name in dataset else default)


def patient_fields(path: Path) -> list[bytes]:
    """Find the subject's name, ID and birth date, after which ParaVision names a study's folder."""
    own_folder, *above = path.absolute().parents
    files = [own_folder / "visu_pars", *(folder / "subject" for folder in above[:_STUDY_DEPTH])]
    found = []
    for file in filter(Path.is_file, files):
        with file.open("rb") as stream:
            found += re.findall(_SUBJECT_FIELDS, stream.read(_SEARCHED_BYTES))
    return found
