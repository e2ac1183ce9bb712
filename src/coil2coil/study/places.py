"""Which files a run is given, and where the outputs of each would go."""

import filecmp
import shutil
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from os.path import realpath
from pathlib import Path

import numpy as np

from coil2coil.errors import InputError, parsing
from coil2coil.formats import bids, names
from coil2coil.formats.volume_file import open_file
from coil2coil.raw import readers
from coil2coil.raw.layout import Layout
from coil2coil.series.region import Region
from coil2coil.series.series import Product
from coil2coil.study import discover
from coil2coil.study.job import Entry
from coil2coil.study.options import Options

MOST_ZIPPED_FILES, MOST_ZIPPED_BYTES = 10**6, 2**37


def resolved(source: Path) -> Path:
    """A DICOMDIR stands for its folder, and either file of a pair for the pair."""
    if source.name.upper() == "DICOMDIR" and source.is_file():
        return source.parent
    source = names.first_part(readers.data_file(source))
    if not source.exists():
        raise InputError(f"{source} does not exist; check the path")
    return source


@contextmanager
def unpacked(source: Path) -> Iterator[Path]:
    """A zipped study as a folder, which only this user can read, until the block ends."""
    if source.suffix.lower() != ".zip" or source.is_dir():
        yield source
        return
    with tempfile.TemporaryDirectory() as folder:
        with (
            parsing("the archive is damaged or needs a password; unpack it yourself"),
            zipfile.ZipFile(source) as archive,
        ):
            size = sum(member.file_size for member in archive.infolist())
            if len(archive.infolist()) > MOST_ZIPPED_FILES or size > MOST_ZIPPED_BYTES:
                raise InputError("the archive is over the limit of a million files or 128 GiB; unpack it yourself")
            if size > shutil.disk_usage(folder).free:
                raise InputError("the temporary folder has no room for the archive's files; unpack it yourself")
            archive.extractall(inner := Path(folder, source.stem))
        inner.mkdir(exist_ok=True)
        tops = [path for path in inner.iterdir() if path.name != "__MACOSX"]
        yield tops[0] if len(tops) == 1 and bids.is_data_set(tops[0]) else inner


def read_mask(path: Path) -> Region:
    if not (path.is_file() and names.is_volume_file(path)):
        raise InputError("`mask` takes a NIfTI file, or one of its kin, that exists")
    with open_file(path).open() as series:
        voxels = np.abs(np.nan_to_num(series.read(0))) > 0
    if len(series.volumes) > 1 or not voxels.any():
        raise InputError("the mask is empty or has several volumes; give one volume that is not zero where to denoise")
    return Region(voxels, series.affine)


def output_name(source: Path) -> str:
    """The name that a file's output takes in a folder."""
    stem, ending = names.split_ending(source.name)
    if ending.lower() in names.WRITTEN_AS_NIFTI and names.is_volume_file(source):
        return f"{stem}.nii.gz"
    return f"{source.stem}.nii.gz" if readers.is_raw(source) else source.name


def of_one_file(source: Path, output: Path, options: Options) -> Entry:
    is_raw = readers.is_raw(source)
    if not is_raw and (options.layout != Layout() or options.complex or Product.G_FACTOR in options.products):
        raise InputError("`variable`, `axes`, `domain`, `line_order`, `complex` and `g_factor` are for raw files")
    if is_raw or names.is_volume_file(source):
        ending = names.split_ending(output_name(source))[1].lower()
        allowed = [
            end for end, kind in names.VOLUME_FORMATS.items() if end == ending or (kind == "nifti" and ".nii" in ending)
        ] + [".cfl"] * is_raw
        if not output.name.lower().endswith(tuple(allowed)):
            raise InputError(f"the output of this file must end in {' or '.join(allowed)}, or in / for a folder")
    elif names.is_nifti(output) and source.is_file() and names.is_dicom(source):
        raise InputError("DICOM input gives DICOM output; choose another name, and convert the result with dcm2niix")
    outputs = {p: output.with_name(f"_{p}".join(names.split_ending(output.name))) for p in options.products}
    return Entry(source, source.name, outputs | {Product.DENOISED: output}, output)


def of_many(sources: Sequence[Path], output: Path, root: Path | None, options: Options) -> list[Entry]:
    """One folder's content goes straight into the output. Of several inputs, each keeps its own name there."""
    if output.is_file() or (names.is_nifti(output) and not output.is_dir()):
        raise InputError("the input is a folder or several files, so the output must be a folder")
    found = {}
    for source in sources:
        top = Path(realpath(source)).name if source.name in ("", "..") else source.name
        for path in _files(source, output, root, options) if source.is_dir() else [source]:
            inner = path.relative_to(source)
            found[path] = (top / inner, path) if len(sources) > 1 else (inner, inner)
    renamed = {path: relative.with_name(output_name(path)) for path, (relative, _) in found.items()}
    counts, entries = Counter(renamed.values()), []
    for path, (relative, shown) in found.items():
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
        entries.append(Entry(path, shown.as_posix(), outputs, output / relative))
    return entries


def _files(folder: Path, output: Path, root: Path | None, options: Options) -> Iterator[Path]:
    if output.exists() and output.samefile(folder):
        raise InputError("the output is the input folder, and inputs are never changed; choose another output")
    is_output = cache(lambda folder: Path(realpath(folder)).is_relative_to(realpath(output)))
    tops = [top for top in sorted(folder.glob("sub-*")) if top.is_dir()] if root and not options.complete else [folder]
    for path in discover.walk(tops, shallow=options.shallow):
        if not is_output(path.parent) or is_output(folder):
            yield path
        elif discover.is_original_image(path) and not (options.complete and _is_copy(path, output, folder)):
            raise InputError("the output folder holds some of the input's images; choose another output")


def _is_copy(path: Path, output: Path, folder: Path) -> bool:
    original = folder / Path(realpath(path.parent)).relative_to(realpath(output)) / path.name
    return original.is_file() and filecmp.cmp(original, path)
