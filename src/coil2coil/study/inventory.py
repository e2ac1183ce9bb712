"""Taking stock of a run's files: reading each one's header, to learn what it holds and which series it belongs to.

Each format's reader is imported only when it is needed, because importing takes much of a short run.
"""

from collections.abc import Callable, Collection, Generator, Hashable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coil2coil.errors import InputError, Skip
from coil2coil.formats import bids, file_types
from coil2coil.formats.json_sidecar import read_sidecar
from coil2coil.formats.volumes.data_files import source_files
from coil2coil.raw import readers, scan_files
from coil2coil.series.kinds import ALREADY_DENOISED, Kind
from coil2coil.study import input_files
from coil2coil.study.finished_run_index import NOTHING_RECALLED, Recalled
from coil2coil.study.options import Options
from coil2coil.study.outcome import FILE_ERRORS, Entry, FileOutcome, SeriesInfo, Status
from coil2coil.study.record import FileResult, input_stamp
from coil2coil.study.workers import Workers

if TYPE_CHECKING:
    from coil2coil.formats.dicom.instance import Instance
    from coil2coil.formats.dicom.time_points import TimePoint
    from coil2coil.study.dicom_headers import Header
    from coil2coil.study.jobs.dicom import DicomSource
    from coil2coil.study.jobs.image_source import ImageSource
    from coil2coil.study.jobs.raw_source import RawSource
    from coil2coil.study.sidecars import InputSidecars

MRD_ENDINGS = (".h5", ".hdf5", ".mrd", ".ismrmrd")


class Inventory:
    """What the files of a run hold. `read` fills it in, and it is discarded once the plan has been made from it."""

    def __init__(
        self, options: Options, root: Path | None, denoiser_files: Collection[Path], *, one_file: bool
    ) -> None:
        """Start with no files.

        Args:
            root: The top folder of the BIDS data set, if the input is one.
            denoiser_files: The files of the run's mask, noise map or noise scan, which are never denoised.
            one_file: Whether the run is given a single file.
        """
        self.options = options
        self.root = root
        self.one_file = one_file
        self.entries: dict[Path, Entry] = {}
        self.series: list[SeriesInfo] = []  # in the order of their ids, which count from 1
        self.settled: dict[Path, FileOutcome] = {}  # the files that need no job
        self.left_out: dict[int, str] = {}  # the series that the user has not picked, each with the reason
        self.images: list[ImageSource] = []
        self.raws: list[RawSource] = []
        self.dicoms: list[DicomSource] = []
        self.sidecars: dict[Path, InputSidecars] = {}  # of each of `images`
        self.data_files: dict[Path, list[Path]] = {}  # of each image whose header is a file of its own
        self.inputs: set[Path] = set()  # every file that a reader opens
        self.identifiers: set[str] = set()  # the patients' names, IDs and dates
        # For each DICOM file, the first file whose header says the same of the series and the patient.
        self.representatives: dict[Path, Path] = {}
        self._first_with_facts: dict[Hashable, Path] = {}
        self._denoiser_files = {path.resolve() for path in denoiser_files}
        self._neighbours = bids.CompanionFiles(root)
        self._sidecar = cache(read_sidecar)
        self._mrd_stamp = cache(_stamp_of_mrd_files)
        self._dicom_series_ids: dict[tuple[str, ...], int] = {}
        self._time_points: dict[tuple[str, ...], TimePoint | None] = {}

    @property
    def has_phase(self) -> bool:
        """Whether any file holds a phase image."""
        return any(series.is_phase for series in self.series) or any(one.instance.phases for one in self.dicoms)

    def read(
        self,
        entries: Sequence[Entry],
        track: Callable[[list[Entry]], Iterable[Entry]],
        workers: Workers,
        recalled: Recalled = NOTHING_RECALLED,
        *,
        with_uids: bool = True,
    ) -> None:
        """Read the header of each file. One that cannot be denoised is settled as skipped or failed.

        Args:
            track: Wraps the loop over the files, for a progress bar.
            workers: The workers that read the DICOM headers.
            recalled: The DICOM files that an earlier run finished. Only their representatives' headers are read.
            with_uids: Also read the UID of each recalled file.
        """
        self.inputs.update(entry.source for entry in entries)
        data_files = self._find_data_files([entry for entry in entries if entry.source not in recalled.results])
        entries = [entry for entry in entries if entry.source not in data_files]
        paths = [] if self.root else [entry.source for entry in entries]  # DICOM in a BIDS data set is not denoised.
        header_source = {  # for each DICOM file, the file whose header is read for it
            path: recalled.representatives.get(path, path)
            for path in paths
            if path in recalled.results or _is_dicom(path)
        }
        headers: dict[Path, Header] = {}
        to_read = [path for path, representative in header_source.items() if path == representative]
        with closing(self._headers(to_read, workers)) as unread:
            for entry in track(entries):
                path = entry.source
                self.entries[path] = entry
                representative = header_source.get(path)
                if representative == path:
                    headers[path] = next(unread)
                try:
                    if not representative:
                        self._identify(entry)
                    elif result := recalled.results.get(path):
                        self._recall_dicom(entry, headers[representative], result, with_uids)
                    else:
                        self._add_dicom(entry, headers.pop(path))
                except FILE_ERRORS as error:
                    self.settled[path] = FileOutcome.from_error(self.entries[path], error)
                entry = self.entries[path]
                if entry.series in self.left_out:
                    self.settled[path] = FileOutcome(entry, Status.SKIPPED, self.left_out[entry.series])

    def is_picked(self, entry: Entry) -> bool:
        """Return whether the entry's series passes `include` and `exclude`."""
        return entry.series not in self.left_out

    def _find_data_files(self, entries: Sequence[Entry]) -> set[Path]:
        """Find the files that only hold the voxels of another file's header. They are not entries themselves."""
        for path in (entry.source for entry in entries):
            with suppress(OSError):
                if file_types.is_volume_file(path):
                    _header, *files = source_files(path)
                    self.inputs.update(files)
                    self.data_files[path] = [file for file in files if _only_holds_data(file, path)]
                elif file_types.is_cfl(path):
                    self.data_files[path] = scan_files.scan_files(path)[1:]
        return {file for files in self.data_files.values() for file in files}

    def _identify(self, entry: Entry) -> None:
        """Add a file that is not DICOM as a volume file or as raw data, or raise the reason why it is neither."""
        path = entry.source
        if self.root:
            if not (entry.name.startswith("sub-") and "/" in entry.name and file_types.is_nifti(path)):
                raise Skip("not a participant's NIfTI image")
            if path.parent.name not in bids.MR_DATATYPES:
                raise Skip(Kind.NOT_MR)
        if reason := input_files.reason_not_to_open(path):
            raise Skip(reason)
        if file_types.is_volume_file(path):
            self._read_image(entry)
        elif file_types.is_dicom(path):  # it was not when the headers were handed out
            raise InputError("it changed while it was being read; run the same command again")
        elif readers.is_raw(path):
            self._read_raw(entry)
        else:
            if path.suffix.lower() == ".json":
                self.identifiers |= self._sidecar(path).identifiers
            raise Skip(input_files.reason_for_unknown_format(path))

    def _add_series(self, name: str, number: int | None, description: str, source_uid: str | None = None) -> int:
        """Add a series, note whether the user has left it out, and return its id."""
        info = SeriesInfo(len(self.series) + 1, name, number, description, source_uid)
        self.series.append(info)
        if reason := self.options.reason_to_leave_out(number, description):
            self.left_out[info.id] = reason
        return info.id

    def _amend_series(self, series: int, **changes: Any) -> None:
        self.series[series - 1] = replace(self.series[series - 1], **changes)

    def _assign(self, entry: Entry, series: int, source_uid: str | None = None) -> Entry:
        """Replace an entry by one that belongs to a series, and return that."""
        self.entries[entry.source] = replace(entry, series=series, source_uid=source_uid)
        return self.entries[entry.source]

    def _skip_if_denoiser_file(self, path: Path) -> None:
        if self._denoiser_files and path.resolve() in self._denoiser_files:
            raise Skip("it is this run's mask, noise map or noise scan")

    def _read_image(self, entry: Entry) -> None:
        """Add a volume file with its sidecars, or raise `Skip` if it is not to be denoised."""
        from coil2coil.formats.classify.sidecars import finding_from_metadata, reason_from_vendor
        from coil2coil.formats.volumes.volume_file import open_file
        from coil2coil.study.jobs.image_source import ImageSource
        from coil2coil.study.sidecars import ASL_CONTEXT, GRADIENT_TABLES, JSON, InputSidecars

        path = entry.source
        options = self.options
        neighbours = self._neighbours
        # Of each kind, a BIDS image may inherit several sidecars. The nearest comes last.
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

        # The series and the identifiers are noted first, since the summary needs them even if the file is skipped.
        parsed = {file: self._sidecar(file) for file in found[JSON]}
        self.identifiers.update(*(one.identifiers for one in parsed.values()))
        self.identifiers.update(input_files.identifiers_in_text_header(path), readers.identifiers(path))
        fields = {key: value for one in parsed.values() for key, value in one.parsed.items()}
        description = file_types.split_ending(path.name)[0]
        series = self._add_series(self._image_name(path, fields), _series_number(fields), description)
        entry = self._assign(entry, series)

        self._skip_if_denoiser_file(path)
        file = open_file(path)
        sidecars = [(sidecar, one.fields()) for sidecar, one in parsed.items()]
        finding = None if options.assume_magnitude or file.is_complex else finding_from_metadata(path, sidecars)
        # A phase image is kept for now, since it may be denoised together with its magnitude.
        is_phase = finding is not None and finding.kind is Kind.PHASE
        self._amend_series(series, is_phase=is_phase)
        if file.skip_reason or (finding and not is_phase):
            raise Skip(str(file.skip_reason or finding))
        if not (is_phase or options.force):
            already_denoised = ALREADY_DENOISED if file.is_ours else reason_from_vendor(path, sidecars)
            if already_denoised:
                raise Skip(already_denoised)

        # A complete copy keeps each inherited file in its place, and a derivative gives the image the nearest one.
        nearest = {ending: files[-1] for ending, files in found.items() if files}
        own = {ending: file for ending, file in nearest.items() if file == neighbours.own(path, ending)}
        files = own if options.complete else nearest
        self.sidecars[path] = InputSidecars(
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
        """Return a name for the report. Only a BIDS file's own name is used, since any other may be a patient's."""
        if self.root:
            return file_types.split_ending(path.name)[0].replace("_", " ")
        suffix = bids.entities(path.name)["suffix"]
        return str(fields.get("SeriesDescription") or f"{suffix if suffix in bids.COMMON_SUFFIXES else 'Volume'} image")

    def _headers(self, paths: Sequence[Path], workers: Workers) -> Generator["Header"]:
        """Yield the DICOM headers in order. As a generator, it imports pydicom only if one is asked for."""
        from coil2coil.study.dicom_headers import read_headers

        yield from read_headers(paths, self.options, workers)

    def _add_dicom(self, entry: Entry, header: "Header") -> None:
        """Add a DICOM file to its series, and then raise any reason why it is skipped or has failed."""
        from coil2coil.study.jobs.dicom import DicomSource

        path = entry.source
        instance = self._register_header(header)
        if instance.series:
            entry = self._assign(entry, self._dicom_series_ids[instance.series], instance.uid or None)
            facts = (instance.series, header.identifiers, instance.has_burned_in_text, _is_phase(instance))
            self.representatives[path] = self._first_with_facts.setdefault(facts, path)
        self._skip_if_denoiser_file(path)
        if instance.slices or instance.phases:
            point = self._time_points.setdefault(instance.series, header.time_point)
            self.dicoms.append(DicomSource(entry, instance, header.stamp, point))
        if instance.skip_reason:
            raise instance.skip_reason

    def _recall_dicom(self, entry: Entry, representative: "Header", result: FileResult, with_uid: bool) -> None:
        """Settle a DICOM file as an earlier run left it, in the series that its representative's header names."""
        series = self._dicom_series_ids[self._register_header(representative).series]
        if with_uid:
            from coil2coil.formats.dicom.reading import instance_uid

            entry = self._assign(entry, series, instance_uid(entry.source) or None)
        else:
            entry = self._assign(entry, series)
        self.settled[entry.source] = FileOutcome(entry, result.status, result.reason, result.output_uid)

    def _register_header(self, header: "Header") -> "Instance":
        """Note what a DICOM header says of its patient and its series, and return its instance or raise its error."""
        self.identifiers |= header.identifiers
        instance = header.instance
        if isinstance(instance, Exception):
            raise instance
        if instance.series:
            is_first = instance.series not in self._dicom_series_ids
            if is_first:
                name = instance.description or "DICOM series"
                uid = instance.series_uid or None
                self._dicom_series_ids[instance.series] = self._add_series(
                    name, instance.series_number, instance.description, uid
                )
            info = self.series[self._dicom_series_ids[instance.series] - 1]
            is_phase = _is_phase(instance) and (is_first or info.is_phase)
            may_be_shown = info.may_be_shown and not instance.has_burned_in_text
            if (is_phase, may_be_shown) != (info.is_phase, info.may_be_shown):
                self._amend_series(info.id, is_phase=is_phase, may_be_shown=may_be_shown)
        return instance

    def _read_raw(self, entry: Entry) -> None:
        """Add a raw file. Only its identifiers are read now, and all else when its job runs."""
        from coil2coil.study.jobs.raw_source import RawSource

        path, options = entry.source, self.options
        self.inputs.update(inputs := scan_files.scan_files(path))
        stamp = input_stamp([*inputs, *options.layout.files])
        if path.suffix.lower() in MRD_ENDINGS:  # its noise scan may be any such file beside it
            others = self._mrd_stamp(path.parent)
            stamp = stamp and others and stamp + others
        self.identifiers |= readers.identifiers(path)
        entry = self._assign(entry, self._add_series("Raw scan", None, path.stem))
        self.raws.append(RawSource(entry, stamp, options.layout, keeps_phase=options.complex, was_named=self.one_file))


def _is_dicom(path: Path) -> bool:
    """Return whether a file is DICOM. One that cannot be opened is not, and `Inventory._identify` then says why."""
    try:
        return not (input_files.reason_not_to_open(path) or file_types.is_volume_file(path)) and file_types.is_dicom(
            path
        )
    except FILE_ERRORS:
        return False


def _is_phase(instance: "Instance") -> bool:
    """Return whether an instance holds phase frames and no magnitude frames."""
    return bool(instance.phases and not instance.slices)


def _only_holds_data(file: Path, header: Path) -> bool:
    """Return whether a file that a header names is mere data, and neither an image itself nor outside the folder."""
    is_within = file.is_relative_to(header.parent) and ".." not in file.relative_to(header.parent).parts
    return is_within and file.is_file() and not (file_types.is_volume_file(file) or file_types.is_dicom(file))


def _stamp_of_mrd_files(folder: Path) -> str | None:
    """Return the `input_stamp` of all the MRD files in a folder."""
    return input_stamp(path for path in folder.iterdir() if path.suffix.lower() in MRD_ENDINGS)


def _series_number(fields: dict[str, Any]) -> int | None:
    """Return the series number in a JSON sidecar's fields, or None if they have no usable one."""
    try:
        return int(float(fields["SeriesNumber"]))
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
