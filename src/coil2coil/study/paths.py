"""Listing a run's input files, and choosing the paths of each one's outputs."""

import filecmp
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from os.path import normcase, realpath
from pathlib import Path
from typing import NamedTuple

from coil2coil.errors import InputError
from coil2coil.files import file_identity, is_within
from coil2coil.formats import bids, file_types
from coil2coil.raw import readers
from coil2coil.raw.layout import Layout
from coil2coil.series.series import Product
from coil2coil.study import input_files
from coil2coil.study.options import Options
from coil2coil.study.outcome import Entry

INTERCHANGEABLE_ENDINGS = (file_types.NIFTI_ENDINGS, (".mif", ".mif.gz"))
"""A single file's output may take any ending of its input's group."""


@dataclass(frozen=True)
class Source:
    """A file or folder that a run is given."""

    path: Path
    archive: Path | None = None  # that the folder was unpacked from
    only: Collection[Path] | None = None  # the files to take from the folder, if not all

    def address(self, file: Path) -> str:
        """Return the name by which one of its files is known from run to run. A link is known by its own name."""
        if self.archive:
            return f"{Source(self.archive).address(self.archive)}/{file.relative_to(self.path).as_posix()}"
        return normcase(Path(realpath(file.parent), file.name))


class _Input(NamedTuple):
    """How one file of a folder, or one of several files, is named."""

    relative: Path  # its path below the output folder, before any change of its ending
    name: Path  # as the summary gives it
    address: str


def is_one_file(sources: Sequence[Source]) -> bool:
    """Return whether the run is given a single file, and so writes a file rather than a folder."""
    return len(sources) == 1 and not sources[0].path.is_dir()


def resolved(source: Path) -> Path:
    """Return the path that an argument stands for: a DICOMDIR's folder, or the main file of a header and data pair."""
    if source.name.upper() == "DICOMDIR" and source.is_file():
        return source.parent
    source = file_types.first_part(readers.data_file(source))
    if not source.exists():
        raise InputError(f"{source} does not exist; check the path")
    return source


def output_name(source: Path) -> str:
    """Return the name of a file's output in a folder. Formats that coil2coil does not write become NIfTI."""
    stem, ending = file_types.split_ending(source.name)
    if file_types.is_bruker_image(source) or (
        ending.lower() in file_types.WRITTEN_AS_NIFTI and file_types.is_volume_file(source)
    ):
        return f"{stem}.nii.gz"
    return f"{source.stem}.nii.gz" if readers.is_raw(source) else source.name


def entry_for_file(source: Path, output: Path, options: Options) -> Entry:
    """Make the entry of a run on a single file. Further products lie beside `output`, as in scan_residual.nii.gz.

    Raises:
        InputError: If the output's ending or an option does not suit the input's format.
    """
    is_raw = readers.is_raw(source)
    if not is_raw and (options.layout != Layout() or options.complex or Product.G_FACTOR in options.products):
        raise InputError(
            "`complex`, `g_factor` and the options that describe raw data, such as `axes`, are for raw files"
        )
    if is_raw or file_types.is_volume_file(source):
        ending = file_types.split_ending(output_name(source))[1].lower()
        allowed = list(next((endings for endings in INTERCHANGEABLE_ENDINGS if ending in endings), [ending]))
        if is_raw:
            allowed.append(".cfl")
        if not output.name.lower().endswith(tuple(allowed)):
            raise InputError(f"the output of this file must end in {' or '.join(allowed)}, or in / for a folder")
    elif file_types.is_nifti(output) and source.is_file() and file_types.is_dicom(source):
        raise InputError("DICOM input gives DICOM output; choose another name, and convert the result with dcm2niix")
    stem, ending = file_types.split_ending(output.name)
    outputs = {product: output.with_name(f"{stem}_{product}{ending}") for product in options.products}
    return Entry(source, source.name, outputs | {Product.DENOISED: output}, output, Source(source).address(source))


def entries_for_folder(sources: Sequence[Source], output: Path, root: Path | None, options: Options) -> list[Entry]:
    """Make the entries of a run whose output is a folder.

    The content of a single input folder goes straight into `output`. Of several inputs, each keeps its own name there.

    Args:
        root: The top folder of the BIDS data set, if the input is one.
    """
    if output.is_file() or (file_types.is_nifti(output) and not output.is_dir()):
        raise InputError("the input is a folder or several files, so the output must be a folder")
    inputs = {}
    for source in sources:
        top = source.path
        top_name = Path(realpath(top)).name if top.name in ("", "..") else top.name
        for path in _input_files(source, output, root, options) if top.is_dir() else [top]:
            inner = path.relative_to(top)
            if len(sources) == 1:
                inputs[path] = _Input(inner, inner, source.address(path))
            else:
                name = source.archive / inner if source.archive else path
                inputs[path] = _Input(top_name / inner, name, source.address(path))

    targets = {path: one.relative.with_name(output_name(path)) for path, one in inputs.items()}
    n_with_target = Counter(targets.values())
    entries = []
    for path, one in inputs.items():
        target = targets[path]
        if target != one.relative and n_with_target[target] > 1:  # as for scan.dat beside scan.h5 or scan.nii.gz
            target = target.with_name(f"{path.name}.nii.gz")
        outputs = _output_paths(path, output, target, options, in_data_set=bool(root))
        entries.append(Entry(path, one.name.as_posix(), outputs, output / one.relative, one.address))
    return entries


def _output_paths(
    source: Path, output: Path, target: Path, options: Options, *, in_data_set: bool
) -> dict[Product, Path]:
    """Return the path of each product of one file, whose denoised image would be `target` below `output`.

    A BIDS derivative tells the products apart by their names. Otherwise each further product has a folder of its own,
    which in a complete BIDS data set lies under `derivatives`.
    """
    paths = {}
    for product in options.products:
        if product is Product.G_FACTOR and not readers.is_raw(source):
            continue
        if in_data_set and not options.complete:
            paths[product] = (output / target).with_name(bids.derived_name(source.name, product))
        elif product is Product.DENOISED:
            paths[product] = output / target
        else:
            paths[product] = (output / "derivatives" if in_data_set else output) / product / target
    return paths


def _input_files(source: Source, output: Path, root: Path | None, options: Options) -> Iterator[Path]:
    """Yield the files below a source folder, leaving out an output folder that lies within it.

    Raises:
        InputError: If the output is the input folder, or a folder within it that holds original images.
    """
    folder = source.path
    if file_identity(output) == file_identity(folder):
        raise InputError("the output is the input folder, and inputs are never changed; choose another output")
    is_output = cache(lambda folder: is_within(folder, output))
    tops = [folder]
    if root and not options.complete:  # A BIDS derivative is made from the participants' folders alone.
        tops = [top for top in sorted(folder.glob("sub-*")) if top.is_dir()]
    for path in input_files.walk(tops) if source.only is None else sorted(source.only):
        if not is_output(path.parent) or is_output(folder):
            yield path
        elif input_files.is_ours(path) is False and not (options.complete and _is_copy(path, output, folder)):
            raise InputError("the output folder holds some of the input's images; choose another output")


def _is_copy(path: Path, output: Path, folder: Path) -> bool:
    """Return whether a file below `output` equals the one at the same place below the input `folder`."""
    depth = len(Path(realpath(output)).parts)
    subfolders = Path(realpath(path.parent)).parts[depth:]
    original = folder.joinpath(*subfolders, path.name)
    return original.is_file() and filecmp.cmp(original, path)
