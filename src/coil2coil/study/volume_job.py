"""A file that holds whole volumes, and gives one NIfTI file for each product."""

import os
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path

from nibabel.nifti1 import Nifti1Header

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.formats import bids, nifti
from coil2coil.formats.names import is_gzip_name, split_ending
from coil2coil.identity import digest
from coil2coil.series.geometry import spread
from coil2coil.series.series import Product, Provenance, Result, Series
from coil2coil.study.job import DYNAMIC, Entry, Job, Status
from coil2coil.study.options import Options
from coil2coil.study.outputs import Output, Standing, still_needed, with_content, writing

LINEAGE_DIGITS, CONTENT_DIGITS = 8, 12  # of a fingerprint


class VolumeJob(Job):
    header: Nifti1Header  # the source's, or one that describes it; known once it has been opened

    def __init__(self, entry: Entry) -> None:
        super().__init__([entry], description=split_ending(entry.source.name)[0])
        self.entry = entry
        self.companions: dict[Path, bytes] = {}

    @abstractmethod
    def content(self) -> str:
        """A hash of all in the source that decides the result."""

    @abstractmethod
    def open(self) -> AbstractContextManager[Series]: ...

    def survey(self, series: Series) -> Series:
        """Look the volumes over before any is denoised."""
        return series

    @property
    def label(self) -> str:
        suffix = bids.entities(self.entry.source.name)["suffix"]
        shape = " × ".join(map(str, self.header.get_data_shape()))
        return f"{suffix if suffix in bids.COMMON_SUFFIXES else 'NIfTI'} image, {shape}"

    @property
    def outputs(self) -> list[Path]:
        images = super().outputs
        return images and [*images, *self.companions]

    def run(self, denoiser: Denoiser, options: Options) -> Iterator[Entry]:
        entry = self.entry
        with entry.guard(), self.open() as series:
            if len(series.volumes) > 1:
                self.notes.add(DYNAMIC)
            content = self.content()
            marks = {path: self._fingerprint(p, denoiser.provenance, content) for p, path in entry.outputs.items()}
            outputs = [Output(path, partial(_judge, mark)) for path, mark in marks.items()]
            is_ours = entry.target.is_file() and outputs[0].judge(entry.target) is not Standing.FOREIGN
            otherwise = Standing.OUTDATED if is_ours else Standing.FOREIGN
            outputs += [with_content(path, text, otherwise) for path, text in self.companions.items()]
            needed = still_needed(outputs, overwrite=options.overwrite)
            if any(output.path in marks for output in needed):
                series = self.survey(series)
            if not options.dry_run:
                self._write(series, denoiser, needed, marks)
            made = Status.WOULD_DENOISE if options.dry_run else Status.DENOISED
            entry.settle(made if needed else Status.ALREADY_DONE)
        yield entry

    def comparisons(self, limit: int) -> Iterator[tuple[Series, Result]]:
        with self.open() as before, nifti.open_series(self.entry.target, nifti.read_header(self.entry.target)) as after:
            for index in spread(len(before.volumes), limit):
                yield before, Result(before.read(index), after.read(index))

    def _fingerprint(self, product: Product, made: Provenance, content: str) -> str:
        """Its lineage, then its content. These files have no UID, so only the way to the source says whose it was."""
        way = os.path.relpath(self.entry.source.absolute(), self.entry.target.absolute())
        lineage = digest(way=way, product=product, made=str(made))
        return lineage[:LINEAGE_DIGITS] + digest(content=content, product=product, made=str(made))[:CONTENT_DIGITS]

    def _write(self, series: Series, denoiser: Denoiser, needed: list[Output], marks: dict[Path, str]) -> None:
        with writing(needed) as streams, ExitStack() as stack:
            writers = {}
            for product, path in self.entry.outputs.items():
                if path in streams:
                    header = nifti.derived_header(self.header, denoiser.provenance, marks[path])
                    if product is not Product.DENOISED:
                        header["cal_min"] = header["cal_max"] = 0
                    writer = nifti.volume_writer(streams[path], header, gzip=is_gzip_name(path))
                    writers[product] = stack.enter_context(writer)
            for result in denoiser(series) if writers else ():
                for product, append in writers.items():
                    append(result[product])
                del result
            for path in streams.keys() & self.companions.keys():
                streams[path].write(self.companions[path])


def _judge(fingerprint: str, path: Path) -> Standing:
    stored = nifti.stored_fingerprint(path)
    if stored[LINEAGE_DIGITS:] == fingerprint[LINEAGE_DIGITS:]:
        return Standing.DONE
    return Standing.OUTDATED if stored[:LINEAGE_DIGITS] == fingerprint[:LINEAGE_DIGITS] else Standing.FOREIGN
