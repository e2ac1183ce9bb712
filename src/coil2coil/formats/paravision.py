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
from coil2coil.formats.names import is_bruker_image

RAW_NAMES = ("fid", "rawdata.job0")
"""Before ParaVision 360, and since. Further jobs hold navigators and the like."""

_SUBJECT_FIELDS = rb"##\$(?:VisuSubject(?:Name|Id|BirthDate)|SUBJECT_(?:name_string|id))=\(.*\)\s*<([^>]*)>"
_SEARCHED_BYTES = 2**22
_WITHOUT_DATA = 2
"""brukerapi's stage of loading at which it has the parameters, and the shapes that follow from them."""


def is_paravision(path: Path) -> bool:
    return path.name in RAW_NAMES or is_bruker_image(path)


def parameter_files(path: Path) -> list[Path]:
    """The files without which the data in `path` cannot be read."""
    return [path.with_name(name) for name in (["visu_pars"] if is_bruker_image(path) else ["acqp", "method"])]


def open_dataset(path: Path, *, with_data: bool = False) -> Any:
    """A `brukerapi.dataset.Dataset`."""
    if path.stat().st_size == 0:
        raise Skip("an empty file, as of a Bruker scan that was set up and never run")
    if missing := [file.name for file in parameter_files(path) if not file.is_file()]:
        raise Skip(f"Bruker data with no {' or '.join(missing)} file beside them; copy the scan's whole folder")
    if not find_spec("brukerapi"):
        raise Skip('Bruker data need the bruker extra; in the coil2coil folder, run: pip install ".[bruker]"')
    from brukerapi.dataset import Dataset

    return Dataset(path) if with_data else Dataset(path, load=_WITHOUT_DATA)


def parameter(dataset: Any, name: str, default: Any = ()) -> np.ndarray:
    """A parameter's values, flat. brukerapi gives a scalar for an array of one."""
    return np.ravel(dataset[name].value if name in dataset else default)


def patient_fields(path: Path) -> list[bytes]:
    """The subject's name, ID and birth date. ParaVision names a study's folder after them."""
    above = path.absolute().parents
    files = [above[0] / "visu_pars", *(folder / "subject" for folder in above[1:4])]
    found = []
    for file in filter(Path.is_file, files):
        with file.open("rb") as stream:
            found += re.findall(_SUBJECT_FIELDS, stream.read(_SEARCHED_BYTES))
    return found
