"""Finding the files under a folder."""

from collections.abc import Iterator
from pathlib import Path

from coil2coil.errors import InputError
from coil2coil.images.formats import DICOM_ENDINGS, is_dicom, is_nifti

CONVERTIBLE = (".hdr", ".img", ".mgz", ".mgh", ".mnc", ".nrrd", ".mha", ".mhd", ".par", ".rec")
ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".7z", ".rar")


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file in order, through links but round no loop. A folder that is hidden or closed is given as it is."""
    real = folder.resolve()
    if real in above:
        return
    try:
        children = sorted(folder.iterdir())
    except OSError:
        yield folder
        return
    for path in children:
        if path.is_dir() and not path.name.startswith("."):
            yield from walk(path, above | {real})
        else:
            yield path


def is_original_image(path: Path) -> bool:
    """Whether this is a readable NIfTI or DICOM file that coil2coil did not write."""
    from coil2coil.images import nifti
    from coil2coil.images.dicom import kinds, reading

    try:
        if not path.is_file():
            return False
        if is_nifti(path):
            return not nifti.is_ours(nifti.read_header(path))
        with reading.tolerant():
            return is_dicom(path) and not kinds.is_ours(reading.read(path, pixels=False))
    except InputError:
        return False


def reason_to_pass_over(path: Path) -> str | None:
    """Why a path is not worth opening."""
    if path.name.startswith("._") or (path.name.startswith(".") and (path.is_dir() or path.suffix == ".partial")):
        return "hidden"
    if path.is_dir():
        raise InputError("the folder cannot be read; check its permissions")
    if not path.exists():
        raise InputError("a link to a file that is missing; fetch the file")
    return None if path.is_file() else "not a regular file"


def reason_for_other(path: Path) -> str:
    """Why a file that is neither DICOM nor NIfTI is skipped. One that should have been DICOM is an error."""
    from coil2coil.raw.formats import is_raw

    name = path.name.lower()
    if name.endswith(DICOM_ENDINGS):
        raise InputError(f"{'not a DICOM file' if path.stat().st_size else 'the file is empty'}; export it again")
    if name.endswith(CONVERTIBLE):
        return "an image format that is not supported; convert it to .nii or .nii.gz"
    if name.endswith(ARCHIVES):
        return "an archive; unpack it first"
    if is_raw(path):
        return "raw data; give it to denoise on its own"
    return "not a DICOM or NIfTI image" if path.stat().st_size else "an empty file"
