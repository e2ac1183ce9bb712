"""Which files a run is given, and where the outputs of each would go."""

import filecmp
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from os.path import normcase, realpath
from pathlib import Path

from coil2coil.errors import InputError
from coil2coil.files import file_identity, is_within
from coil2coil.formats import bids, names
from coil2coil.raw import readers
from coil2coil.raw.layout import Layout
from coil2coil.series.series import Product
from coil2coil.study import discover
from coil2coil.study.options import Options
from coil2coil.study.outcome import Entry

INTERCHANGEABLE_ENDINGS = (names.NIFTI_ENDINGS, (".mif", ".mif.gz"))


@dataclass(frozen=True)
class Source:
    """A file or folder that a run is given."""

    path: Path
    archive: Path | None = None  # that the folder was unpacked from
    only: Collection[Path] | None = None  # the files to take from the folder, if not all

    def address(self, file: Path) -> str:
        """What one of its files is known by from run to run. A file that is a link is known by the link's name."""
        if self.archive:
            return f"{Source(self.archive).address(self.archive)}/{file.relative_to(self.path).as_posix()}"
        return normcase(Path(realpath(file.parent), file.name))


def resolved(source: Path) -> Path:
    """A DICOMDIR stands for its folder, and either file of a pair for the pair."""
    if source.name.upper() == "DICOMDIR" and source.is_file():
        return source.parent
    source = names.first_part(readers.data_file(source))
    if not source.exists():
        raise InputError(f"{source} does not exist; check the path")
    return source


def output_name(source: Path) -> str:
    """The name that a file's output takes in a folder."""
    stem, ending = names.split_ending(source.name)
    if names.is_bruker_image(source) or (ending.lower() in names.WRITTEN_AS_NIFTI and names.is_volume_file(source)):
        return f"{stem}.nii.gz"
    return f"{source.stem}.nii.gz" if readers.is_raw(source) else source.name


def of_one_file(source: Path, output: Path, options: Options) -> Entry:
    is_raw = readers.is_raw(source)
    if not is_raw and (options.layout != Layout() or options.complex or Product.G_FACTOR in options.products):
        raise InputError(
            "`complex`, `g_factor` and the options that describe raw data, such as `axes`, are for raw files"
        )
    if is_raw or names.is_volume_file(source):
        ending = names.split_ending(output_name(source))[1].lower()
        allowed = list(next((endings for endings in INTERCHANGEABLE_ENDINGS if ending in endings), [ending]))
        if is_raw:
            allowed.append(".cfl")
        if not output.name.lower().endswith(tuple(allowed)):
            raise InputError(f"the output of this file must end in {' or '.join(allowed)}, or in / for a folder")
    elif names.is_nifti(output) and source.is_file() and names.is_dicom(source):
        raise InputError("DICOM input gives DICOM output; choose another name, and convert the result with dcm2niix")
    outputs = {p: output.with_name(f"_{p}".join(names.split_ending(output.name))) for p in options.products}
    return Entry(source, source.name, outputs | {Product.DENOISED: output}, output, Source(source).address(source))


def of_many(sources: Sequence[Source], output: Path, root: Path | None, options: Options) -> list[Entry]:
    """One folder's content goes straight into the output. Of several inputs, each keeps its own name there."""
    if output.is_file() or (names.is_nifti(output) and not output.is_dir()):
        raise InputError("the input is a folder or several files, so the output must be a folder")
    found = {}
    for source in sources:
        given = source.path
        top = Path(realpath(given)).name if given.name in ("", "..") else given.name
        for path in _files(source, output, root, options) if given.is_dir() else [given]:
            inner = path.relative_to(given)
            shown = source.archive / inner if source.archive else path
            relative, name = (top / inner, shown) if len(sources) > 1 else (inner, inner)
            found[path] = relative, name, source.address(path)
    renamed = {path: relative.with_name(output_name(path)) for path, (relative, _, _) in found.items()}
    counts, entries = Counter(renamed.values()), []
    for path, (relative, name, address) in found.items():
        target = renamed[path]
        if target != relative and counts[target] > 1:  # scan.dat beside scan.h5 or scan.nii.gz
            target = target.with_name(f"{path.name}.nii.gz")
        if root and not options.complete:
            outputs = {p: (output / target).with_name(bids.derived_name(path.name, p)) for p in options.products}
        else:
            aside = output / "derivatives" if root else output
            outputs = {p: (output if p is Product.DENOISED else aside / p) / target for p in options.products}
        if Product.G_FACTOR in outputs and not readers.is_raw(path):
            del outputs[Product.G_FACTOR]
        entries.append(Entry(path, name.as_posix(), outputs, output / relative, address))
    return entries


def _files(source: Source, output: Path, root: Path | None, options: Options) -> Iterator[Path]:
    folder = source.path
    if file_identity(output) == file_identity(folder):
        raise InputError("the output is the input folder, and inputs are never changed; choose another output")
    is_output = cache(lambda folder: is_within(folder, output))
    tops = [top for top in sorted(folder.glob("sub-*")) if top.is_dir()] if root and not options.complete else [folder]
    for path in discover.walk(tops) if source.only is None else sorted(source.only):
        if not is_output(path.parent) or is_output(folder):
            yield path
        elif discover.is_ours(path) is False and not (options.complete and _is_copy(path, output, folder)):
            raise InputError("the output folder holds some of the input's images; choose another output")


def _is_copy(path: Path, output: Path, folder: Path) -> bool:
    original = folder / Path(*Path(realpath(path.parent)).parts[len(Path(realpath(output)).parts) :], path.name)
    return original.is_file() and filecmp.cmp(original, path)
