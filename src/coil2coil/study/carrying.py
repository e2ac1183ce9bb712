"""What goes into the output without being denoised: an image's sidecars, and all else in a complete copy."""

import filecmp
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from coil2coil.formats import bids, names
from coil2coil.series.series import Provenance
from coil2coil.study.image_job import ImageJob
from coil2coil.study.job import Entry, Status
from coil2coil.study.options import Options
from coil2coil.study.outputs import Output, Standing, still_needed, writing

TABLES = (".bval", ".bvec")


def add_companions(jobs: Sequence[ImageJob], made: Provenance, options: Options) -> set[Path]:
    """Tell each job which small files go beside its output. Gives the source files that this accounts for."""
    targets = {job.entry.source: job.entry.target for job in jobs if job.pending}
    followers = set()
    for job in (job for job in jobs if job.pending):
        with job.entry.guard():
            source, target, root = job.entry.source, job.entry.target, job.root
            is_derivative = root and not options.complete
            inherited = root if is_derivative else None
            endings = [".json", *TABLES, *[".mat"] * (source.suffix.lower() == ".hdr")]
            found = {bids.beside(target, end): bids.sidecars(source, end, inherited) for end in endings}
            found[bids.asl_context_name(target)] = bids.asl_context(source, inherited)
            job.companions = {path: files[-1].read_bytes() for path, files in found.items() if files}
            followers |= {file for files in found.values() for file in files}
            if root and is_derivative:
                fields = bids.derived_sidecar(job.fields, source, root, targets, made)
                # The standard gives tables no desc entity. Tools that know no inheritance look for the image's name.
                tables = {path: text for path, text in job.companions.items() if path.suffix != ".json"}
                job.companions = {path.with_name(re.sub("_desc-[^_]*", "", path.name)): tables[path] for path in tables}
                job.companions |= {path: text for path, text in tables.items() if path.suffix in TABLES}
                job.companions |= {bids.beside(path, ".json"): fields for path in job.entry.outputs.values()}
            elif root:
                own = found[bids.beside(target, ".json")]
                job.companions[bids.beside(target, ".json")] = bids.marked(bids.read_json(own[0]) if own else {}, made)
            for path in [path for path, files in found.items() if files and path.exists() and path.samefile(files[-1])]:
                job.companions.pop(path, None)  # scan.nii and scan.nii.gz share their sidecars
    return followers


def copy_the_rest(entries: Sequence[Entry], followers: set[Path], options: Options) -> Iterator[Entry]:
    """Copy each skipped file. An index of DICOM files would name the wrong ones, so it stays behind."""
    by_stem = defaultdict(list)
    for path in followers:
        by_stem[path.parent, path.stem.removesuffix("context")].append(path)
    for entry in entries:
        if entry.status is Status.SKIPPED and entry.source.is_file() and entry.source.name.upper() != "DICOMDIR":
            with entry.guard():
                is_image = names.is_volume_file(entry.source)
                own = by_stem[entry.source.parent, names.split_ending(entry.source.name)[0]] if is_image else []
                for source in [entry.source, *own]:
                    _copy(source, entry.copy.with_name(source.name), options)
                entry.is_copied = True
            yield entry


def _copy(source: Path, target: Path, options: Options) -> None:
    output = Output(target, lambda path: Standing.DONE if filecmp.cmp(path, source, False) else Standing.FOREIGN)
    needed = still_needed([output], overwrite=options.overwrite)
    with writing([] if options.dry_run else needed) as streams, source.open("rb") as stream:
        for copy in streams.values():
            shutil.copyfileobj(stream, copy)
