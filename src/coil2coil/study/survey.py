"""Reading the header of each file of a run. Each reader is imported only when needed, which is much of a short run."""

from collections.abc import Callable, Collection, Generator, Hashable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coil2coil.errors import InputError, Skip
from coil2coil.formats import bids, names
from coil2coil.formats.data_files import source_files
from coil2coil.formats.json_sidecar import read_sidecar
from coil2coil.raw import fingerprint, readers
from coil2coil.series.kinds import OURS, Kind
from coil2coil.study import discover
from coil2coil.study.options import Options
from coil2coil.study.outcome import FILE_ERRORS, Entry, FileOutcome, SeriesInfo, Status
from coil2coil.study.recall import NOTHING_RECALLED, Recalled
from coil2coil.study.record import FileResult, input_stamp
from coil2coil.study.workers import Workers

if TYPE_CHECKING:
    from coil2coil.formats.dicom.instance import Instance
    from coil2coil.formats.dicom.time_points import TimePoint
    from coil2coil.study.dicom_headers import Header
    from coil2coil.study.jobs.dicom import DicomSource
    from coil2coil.study.jobs.image_source import ImageSource
    from coil2coil.study.jobs.raw_source import RawSource
    from coil2coil.study.sidecars import Carried

MRD_ENDINGS = (".h5", ".hdf5", ".mrd", ".ismrmrd")


class Survey:
    """What the files of a run are. It is what a plan is made from, and is thrown away then."""

    def __init__(self, options: Options, root: Path | None, given: Collection[Path], *, one_file: bool) -> None:
        """`given` are the files that the user has named as a mask, a noise map or a noise scan."""
        self.options, self.root, self.one_file = options, root, one_file
        self.entries: dict[Path, Entry] = {}
        self.series: list[SeriesInfo] = []
        self.settled: dict[Path, FileOutcome] = {}
        self.left_out: dict[int, str] = {}  # the series that the user has not picked, each with the reason
        self.images: list[ImageSource] = []
        self.raws: list[RawSource] = []
        self.dicoms: list[DicomSource] = []
        self.carried: dict[Path, Carried] = {}
        self.data_files: dict[Path, list[Path]] = {}  # of each image whose header is a file of its own
        self.inputs: set[Path] = set()  # every file that a reader opens
        self.identifiers: set[str] = set()
        self.exemplars: dict[Path, Path] = {}  # of each DICOM file, the first that says the same of series and patient
        self._first_to_say: dict[Hashable, Path] = {}
        self._given = {path.resolve() for path in given}
        self._neighbours = bids.Neighbours(root)
        self._sidecar = cache(read_sidecar)
        self._mrd_files = cache(_stamp_of_mrd_files)
        self._dicom_series: dict[tuple[str, ...], int] = {}
        self._time_points: dict[tuple[str, ...], TimePoint | None] = {}

    def read(
        self,
        entries: Sequence[Entry],
        track: Callable[[list[Entry]], Iterable[Entry]],
        workers: Workers,
        recalled: Recalled = NOTHING_RECALLED,
        *,
        with_uids: bool = True,
    ) -> None:
        """Of the `recalled` files only the exemplars are read, and the others' UIDs if those are wanted."""
        self.inputs.update(entry.source for entry in entries)
        followers = self._find_data_files([entry for entry in entries if entry.source not in recalled.results])
        entries = [entry for entry in entries if entry.source not in followers]
        paths = [] if self.root else [entry.source for entry in entries]
        dicoms = {
            path: recalled.exemplars.get(path, path) for path in paths if path in recalled.results or _is_dicom(path)
        }
        headers: dict[Path, Header] = {}
        with closing(self._headers([path for path, exemplar in dicoms.items() if path == exemplar], workers)) as unread:
            for entry in track(entries):
                self.entries[path := entry.source] = entry
                if (exemplar := dicoms.get(path)) == path:
                    headers[path] = next(unread)
                try:
                    if not exemplar:
                        self._identify(entry)
                    elif result := recalled.results.get(path):
                        self._recall_dicom(entry, headers[exemplar], result, with_uids)
                    else:
                        self._add_dicom(entry, headers.pop(path))
                except FILE_ERRORS as error:
                    self.settled[path] = FileOutcome.from_error(self.entries[path], error)
                entry = self.entries[path]
                if entry.series in self.left_out:
                    self.settled[path] = FileOutcome(entry, Status.SKIPPED, self.left_out[entry.series])

    def is_picked(self, entry: Entry) -> bool:
        return entry.series not in self.left_out

    def _find_data_files(self, entries: Sequence[Entry]) -> set[Path]:
        """The files that only hold another's data, and so are no entries of their own."""
        for path in (entry.source for entry in entries):
            with suppress(OSError):
                if names.is_volume_file(path):
                    self.inputs.update(files := source_files(path)[1:])
                    self.data_files[path] = [file for file in files if _only_holds_data(file, path)]
                elif names.is_cfl(path):
                    self.data_files[path] = fingerprint.parts(path)[1:]
        return {file for files in self.data_files.values() for file in files}

    def _identify(self, entry: Entry) -> None:
        path = entry.source
        if self.root:
            if not (entry.name.startswith("sub-") and "/" in entry.name and names.is_nifti(path)):
                raise Skip("not a participant's NIfTI image")
            if path.parent.name not in bids.MR_DATATYPES:
                raise Skip(Kind.NOT_MR)
        if reason := discover.reason_to_pass_over(path):
            raise Skip(reason)
        if names.is_volume_file(path):
            self._read_image(entry)
        elif names.is_dicom(path):  # it was not when the headers were handed out
            raise InputError("it changed while it was being read; run the same command again")
        elif readers.is_raw(path):
            self._read_raw(entry)
        else:
            if path.suffix.lower() == ".json":
                self.identifiers |= self._sidecar(path).identifiers
            raise Skip(discover.reason_for_other(path))

    def _add_series(self, name: str, number: int | None, description: str, source_uid: str | None = None) -> int:
        self.series.append(info := SeriesInfo(len(self.series) + 1, name, number, description, source_uid))
        if reason := self.options.reason_to_leave_out(number, description):
            self.left_out[info.id] = reason
        return info.id

    def _amend_series(self, series: int, **changes: Any) -> None:
        self.series[series - 1] = replace(self.series[series - 1], **changes)

    def _assign(self, entry: Entry, series: int, source_uid: str | None = None) -> Entry:
        self.entries[entry.source] = replace(entry, series=series, source_uid=source_uid)
        return self.entries[entry.source]

    def _refuse_given(self, path: Path) -> None:
        if self._given and path.resolve() in self._given:
            raise Skip("it is this run's mask, noise map or noise scan")

    def _read_image(self, entry: Entry) -> None:
        from coil2coil.formats.classify.sidecars import finding_from_words, reason_from_vendor
        from coil2coil.formats.volume_file import open_file
        from coil2coil.study.jobs.image_source import ImageSource
        from coil2coil.study.sidecars import ASL_CONTEXT, GRADIENT_TABLES, JSON, Carried

        path, options, neighbours = entry.source, self.options, self._neighbours
        found = {ending: neighbours.sidecars(path, ending) for ending in (JSON, *GRADIENT_TABLES)}
        found[ASL_CONTEXT] = neighbours.asl_context(path)
        noise_scan = neighbours.noise_scan(path)
        inputs = [
            *source_files(path),
            *(file for files in found.values() for file in files),
            *filter(None, [noise_scan]),
        ]
        self.inputs.update(inputs)
        stamp = input_stamp(inputs)

        parsed = {file: self._sidecar(file) for file in found[JSON]}
        self.identifiers.update(*(one.identifiers for one in parsed.values()))
        self.identifiers.update(discover.named_in(path), readers.identifiers(path))
        fields = {key: value for one in parsed.values() for key, value in one.parsed.items()}
        description = names.split_ending(path.name)[0]
        series = self._add_series(self._image_name(path, fields), _series_number(fields), description)
        entry = self._assign(entry, series)

        self._refuse_given(path)
        file = open_file(path)
        sidecars = [(sidecar, one.fields()) for sidecar, one in parsed.items()]
        finding = None if options.assume_magnitude or file.is_complex else finding_from_words(path, sidecars)
        is_phase = finding is not None and finding.kind is Kind.PHASE
        self._amend_series(series, is_phase=is_phase)
        if file.objection or (finding and not is_phase):
            raise Skip(str(file.objection or finding))
        if not (is_phase or options.force) and (reason := OURS if file.is_ours else reason_from_vendor(path, sidecars)):
            raise Skip(reason)

        # A complete copy keeps each inherited file in its place, and a derivative gives the image the nearest one.
        nearest = {ending: files[-1] for ending, files in found.items() if files}
        own = {ending: file for ending, file in nearest.items() if file == neighbours.own(path, ending)}
        files = own if options.complete else nearest
        self.carried[path] = Carried(
            files,
            contents={ending: file.read_bytes() for ending, file in files.items()},
            own_fields=parsed[own[JSON]].fields() if JSON in own else {},
            from_header={product: file.sidecars(product) for product in entry.outputs},
        )
        source = ImageSource(
            entry,
            stamp,
            shape=tuple(map(int, file.shape)),
            affine=file.affine,
            is_complex=file.is_complex,
            fields=fields,
            assume_magnitude=options.assume_magnitude,
            asl_context=nearest.get(ASL_CONTEXT),
            b_values=nearest.get(".bval"),
            noise_scan=noise_scan,
            phase_reason=str(finding) if is_phase else None,
        )
        self.images.append(source)

    def _image_name(self, path: Path, fields: dict[str, Any]) -> str:
        """A BIDS name holds pseudonyms only. Any other may be a patient's, so the sidecar must speak for it."""
        if self.root:
            return names.split_ending(path.name)[0].replace("_", " ")
        suffix = bids.entities(path.name)["suffix"]
        return str(fields.get("SeriesDescription") or f"{suffix if suffix in bids.COMMON_SUFFIXES else 'Volume'} image")

    def _headers(self, paths: Sequence[Path], workers: Workers) -> Generator["Header"]:
        from coil2coil.study.dicom_headers import read_headers

        yield from read_headers(paths, self.options, workers)

    def _add_dicom(self, entry: Entry, header: "Header") -> None:
        from coil2coil.study.jobs.dicom import DicomSource

        path, instance = entry.source, self._take_in(header)
        if instance.series:
            entry = self._assign(entry, self._dicom_series[instance.series], instance.uid or None)
            said = (instance.series, header.identifiers, instance.has_burned_in_text, _is_phase(instance))
            self.exemplars[path] = self._first_to_say.setdefault(said, path)
        self._refuse_given(path)
        if instance.slices or instance.phases:
            point = self._time_points.setdefault(instance.series, header.time_point)
            self.dicoms.append(DicomSource(entry, instance, header.stamp, point))
        if instance.objection:
            raise instance.objection

    def _recall_dicom(self, entry: Entry, exemplar: "Header", result: FileResult, with_uid: bool) -> None:
        series = self._dicom_series[self._take_in(exemplar).series]
        if with_uid:
            from coil2coil.formats.dicom.reading import instance_uid

            entry = self._assign(entry, series, instance_uid(entry.source) or None)
        else:
            entry = self._assign(entry, series)
        self.settled[entry.source] = FileOutcome(entry, result.status, result.reason, result.output_uid)

    def _take_in(self, header: "Header") -> "Instance":
        """Note what a DICOM header says of its patient and its series."""
        self.identifiers |= header.identifiers
        if isinstance(instance := header.instance, Exception):
            raise instance
        if instance.series:
            if is_first := instance.series not in self._dicom_series:
                name, uid = instance.description or "DICOM series", instance.series_uid or None
                self._dicom_series[instance.series] = self._add_series(name, instance.number, instance.description, uid)
            info = self.series[self._dicom_series[instance.series] - 1]
            is_phase = _is_phase(instance) and (is_first or info.is_phase)
            may_be_shown = info.may_be_shown and not instance.has_burned_in_text
            if (is_phase, may_be_shown) != (info.is_phase, info.may_be_shown):
                self._amend_series(info.id, is_phase=is_phase, may_be_shown=may_be_shown)
        return instance

    def _read_raw(self, entry: Entry) -> None:
        from coil2coil.study.jobs.raw_source import RawSource

        path, options = entry.source, self.options
        self.inputs.update(inputs := fingerprint.parts(path))
        stamp = input_stamp([*inputs, *options.layout.files])
        if path.suffix.lower() in MRD_ENDINGS:  # its noise scan may be any such file beside it
            others = self._mrd_files(path.parent)
            stamp = stamp and others and stamp + others
        self.identifiers |= readers.identifiers(path)
        entry = self._assign(entry, self._add_series("Raw scan", None, path.stem))
        self.raws.append(RawSource(entry, stamp, options.layout, keeps_phase=options.complex, was_named=self.one_file))


def _is_dicom(path: Path) -> bool:
    """A file that cannot be opened is none, and `Survey._identify` then says why."""
    try:
        return not (discover.reason_to_pass_over(path) or names.is_volume_file(path)) and names.is_dicom(path)
    except FILE_ERRORS:
        return False


def _is_phase(instance: "Instance") -> bool:
    return bool(instance.phases and not instance.slices)


def _only_holds_data(file: Path, header: Path) -> bool:
    """A header may name any file, even an image in its own right or a file outside the study."""
    is_within = file.is_relative_to(header.parent) and ".." not in file.relative_to(header.parent).parts
    return is_within and file.is_file() and not (names.is_volume_file(file) or names.is_dicom(file))


def _stamp_of_mrd_files(folder: Path) -> str | None:
    return input_stamp(path for path in folder.iterdir() if path.suffix.lower() in MRD_ENDINGS)


def _series_number(fields: dict[str, Any]) -> int | None:
    try:
        return int(float(fields["SeriesNumber"]))
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
