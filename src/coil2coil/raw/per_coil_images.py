"""Uncombined magnitude and phase images, as a scanner or dcm2niix saves them, as one multi-coil scan.

Siemens' "Save uncombined" writes an image for each channel, and names the channel in a private attribute. dcm2niix
puts a channel's name after `_c` in the file's name, and into the sidecar's CoilString. With `-m o` it gives each
channel a file. By default it stacks them along the fourth axis of one file, which it names after one of them.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import ndimage

from coil2coil.errors import InputError
from coil2coil.formats import file_types
from coil2coil.formats.classify.sidecars import finding_from_metadata
from coil2coil.formats.image_listing import (
    by_series,
    open_on_demand,
    read_headers,
    scrubbed_path,
)
from coil2coil.formats.volumes.data_files import source_files
from coil2coil.formats.volumes.volume_file import open_file
from coil2coil.raw.layout import Domain, Layout
from coil2coil.raw.limits import MAX_COILS, check_samples
from coil2coil.raw.readers.arrays import scan_from_array
from coil2coil.raw.readers.slabs import cache_last_slab
from coil2coil.raw.scan import Scan
from coil2coil.raw.scan_source import ScanSource
from coil2coil.series.joining import PhaseSeries, same_grid, with_phase
from coil2coil.series.kinds import Kind
from coil2coil.series.series import Series

if TYPE_CHECKING:
    from coil2coil.formats.dicom.instance import Instance, Slice

CHANNEL_IN_NAME = re.compile(r"(?i)(?:^|_)(?:(?:coil|channel|ch)-?|c)([a-z]*\d+)(?=_|$)")
PART_IN_NAME = re.compile(r"(?i)_part-(?:mag|phase)(?=_)|(?:^|[_-])(?:mag|magnitude|ph|pha|phase)(?=_|$)")
SEVERAL_CHANNELS = re.compile(r"[;,-]")
"""A combined image lists its coil elements, as in "C:HEA;HEP" or "HE1-4"."""
SHADING_WIDTH = 2.0
"""The standard deviation, in pixels, of the Gaussian that takes the noise out of a comparison of volumes."""
MAX_MEDIAN_SIMILARITY = 0.95
MAX_SIMILARITY = 0.998
"""Limits on the cosine between two coils' magnitudes, for the median pair and for any. Time points are more alike."""
UNCERTAIN_PHASE = "the scale of its phase images is uncertain, or they do not fit the magnitudes; export both again"

Fields = dict[str, Any]
"""What a volume file's JSON sidecars say."""


@dataclass(frozen=True)
class CoilImages:
    """The per-coil images of one scan.

    Attributes:
        source: Reads them as a scan. Its first file is a magnitude image.
        stem: Their name without the channel and the ending, or their series' number.
        has_phase: Whether every coil's magnitude has its phase. If not, they cannot be read as a scan.
    """

    source: ScanSource
    stem: str
    has_phase: bool


@dataclass(frozen=True)
class _ChannelFile:
    """A volume file that is named after a channel, and holds a magnitude or a phase."""

    path: Path
    channel: str
    is_stated: bool  # whether the sidecar names the channel that the file's name does
    is_phase: bool
    in_radians: bool
    stem: str  # the name without the channel and the part
    series_number: str


def find_coil_images(volume_files: Mapping[Path, Fields], instances: Mapping[Path, "Instance"]) -> list[CoilImages]:
    """The sets of per-coil images among volume files and DICOM objects, going by their names and headers."""
    return [*_find_volume_files(volume_files), *_find_dicom(instances)]


def _find_volume_files(volume_files: Mapping[Path, Fields]) -> Iterator[CoilImages]:
    """Group volume files into sets. An unreadable file joins none, and is reported by whoever opens it later."""
    named: list[_ChannelFile] = []
    sets = defaultdict(list)
    for path, fields in volume_files.items():
        with suppress(InputError, OSError):
            named += filter(None, [_channel_file(path, fields)])
    magnitude_names = {(file.path.parent, file.stem) for file in named if not file.is_phase}
    for file in named:
        sets[_set_name(file, magnitude_names)].append(file)
    for files in sets.values():
        with suppress(InputError, OSError):
            magnitudes = [file for file in files if not file.is_phase]
            found = _stacked_channels(files) if len(magnitudes) == 1 else _separate_channels(files)
            if found:
                yield found


def _separate_channels(files: Sequence[_ChannelFile]) -> CoilImages | None:
    """Recognise one magnitude file for each of several channels, all from one series."""
    channels = _single_channels({file.channel for file in files})
    magnitudes = [file for file in files if file.channel in channels and not file.is_phase]
    magnitudes.sort(key=lambda file: _natural_order(file.channel))
    phases = {file.channel: file for file in files if file.is_phase}
    is_one_scan = len({file.series_number for file in magnitudes}) == 1
    if not (is_one_scan and len({file.channel for file in magnitudes}) == len(magnitudes) > 1):
        return None
    pairs = [(file, phases[file.channel]) for file in magnitudes if file.channel in phases]
    used = [*magnitudes, *(phase for _, phase in pairs)]
    return _of_files(used, partial(_read_separate, pairs), has_phase=len(pairs) == len(magnitudes))


def _stacked_channels(files: Sequence[_ChannelFile]) -> CoilImages | None:
    """Recognise dcm2niix's 4D file of all the channels.

    Its header is that of a time series. But coils shade the object differently, so the cosine between the smoothed
    middle slices of two volumes is lower for coils than for time points.
    """
    magnitude, *phases = sorted(files, key=lambda file: file.is_phase)
    if not magnitude.is_stated or len(phases) > 1:
        return None
    series = open_on_demand(magnitude.path)
    if not 1 < len(series.volumes) <= MAX_COILS + 1:
        return None
    planes = (np.nan_to_num(series.read(index)[series.shape[0] // 2]) for index in range(len(series.volumes)))
    shading = np.stack([ndimage.gaussian_filter(plane.astype(float), SHADING_WIDTH).ravel() for plane in planes])
    shading = np.vstack([shading, np.linalg.norm(shading, axis=0)])
    if not shading.any(1).all():
        return None
    shading /= np.linalg.norm(shading, axis=1, keepdims=True)
    similarity = (shading @ shading.T)[np.triu_indices(len(series.volumes), 1)]
    if np.median(similarity) > MAX_MEDIAN_SIMILARITY or similarity.max() > MAX_SIMILARITY:
        return None
    channels = list(range(len(series.volumes)))
    n_phases = len(open_on_demand(phases[0].path).volumes) if phases else 0
    if n_phases == len(channels) - 1:  # the scanner's combined image is among the magnitudes
        channels.remove(int(np.argmax(shading[:-1] @ shading[-1])))
    read = partial(_read_stacked, magnitude, channels, *phases)
    return _of_files([magnitude, *phases], read, has_phase=n_phases == len(channels))


def _of_files(files: Sequence[_ChannelFile], read: Callable[[], Scan], *, has_phase: bool) -> CoilImages:
    parts = tuple(part for file in files for part in source_files(file.path))
    return CoilImages(ScanSource(partial(scrubbed_path, parts[0]), parts, read), files[0].stem or "coils", has_phase)


def _channel_file(path: Path, fields: Fields) -> _ChannelFile | None:
    """Parse the name of a file. Returns None if it names no channel, or is neither a magnitude nor a phase."""
    stem = file_types.split_ending(path.name)[0]
    channel = str(fields.get("CoilString", ""))
    stated = re.search(rf"(?:^|_)c?({re.escape(channel)})(?=_|$)", stem) if channel else None
    match = stated or next(reversed(list(CHANNEL_IN_NAME.finditer(stem))), None)
    if match is None:
        return None
    finding = finding_from_metadata(path, [(path, fields)])
    file = open_file(path)
    if (finding and finding.kind is not Kind.PHASE) or file.is_ours or file.is_complex:
        return None
    stem = stem[: match.start()] + stem[match.end() :]
    is_phase = bool(finding) or any("ph" in part[0].lower() for part in PART_IN_NAME.finditer(stem))
    number = str(fields.get("SeriesNumber", ""))
    stem = PART_IN_NAME.sub("", stem).strip("_")
    return _ChannelFile(path, channel or match[1], bool(stated), is_phase, fields.get("Units") == "rad", stem, number)


def _set_name(file: _ChannelFile, magnitudes: set[tuple[Path, str]]) -> tuple[Path, str]:
    """Return the folder and the stem of the set that a file belongs to, given those of all `magnitudes`.

    Siemens saves the phase as the next series, and dcm2niix puts the series' number into the name. So a phase file
    without magnitudes of its own stem takes the stem with the number before.
    """
    if file.is_phase and file.series_number.isdecimal() and (file.path.parent, file.stem) not in magnitudes:
        words, number = file.stem.split("_"), int(file.series_number)
        for place in reversed(range(len(words))):
            if words[place].isdecimal() and int(words[place]) == number:
                width = len(words[place]) if words[place].startswith("0") else 0
                words[place] = str(number - 1).zfill(width)
                return file.path.parent, "_".join(words)
    return file.path.parent, file.stem


def _read_separate(pairs: Sequence[tuple[_ChannelFile, _ChannelFile]]) -> Scan:
    return _scan("per-coil images", [_complex(open_on_demand(magnitude.path), phase) for magnitude, phase in pairs])


def _read_stacked(magnitude: _ChannelFile, channels: Sequence[int], phase: _ChannelFile) -> Scan:
    coils = _complex(_some_volumes(open_on_demand(magnitude.path), channels), phase)
    return _scan("per-coil images", [_some_volumes(coils, [index]) for index in range(len(channels))])


def _some_volumes(series: Series, indices: Sequence[int]) -> Series:
    return replace(series, volumes=[series.volumes[n] for n in indices], read=lambda n: series.read(indices[n]))


def _complex(magnitude: Series, phase_file: _ChannelFile) -> Series:
    phase = PhaseSeries.from_series(open_on_demand(phase_file.path), in_radians=phase_file.in_radians)
    if not (phase and phase.fits(magnitude)):
        raise InputError(UNCERTAIN_PHASE)
    return with_phase(magnitude, phase)


def _find_dicom(instances: Mapping[Path, "Instance"]) -> Iterator[CoilImages]:
    """Find the DICOM series that show one stack of slices once for each of several channels."""
    if len({_channel(one) for instance in instances.values() for one in instance.slices}) < 2:
        return
    from coil2coil.formats.dicom import stacks
    from coil2coil.formats.dicom.phases import PhaseIndex

    phases = PhaseIndex(instances.values())
    paths = {instance: path for path, instance in instances.items()}
    for files in by_series(instances):
        slices = [one for path in files for one in instances[path].slices]
        channels = _single_channels({_channel(one) for one in slices})
        slices = [one for one in slices if _channel(one) in channels and one.position]
        groups = stacks.by_geometry(stack for volume in stacks.volumes(slices) for stack in stacks.stacks(volume))
        # Each channel must show the same one stack. A localiser's planes, or stations with their own coils, do not.
        places = {(len(group), len(group[0]), group[0][0].position, group[0][0].orientation) for group in groups}
        if len(channels) > 1 and len(groups) == len(channels) and len(places) == 1:
            matches = [phases.of(one) for one in slices]
            used = [*slices, *(match[0] for match in matches if len(match) == 1)]
            files_used = tuple(dict.fromkeys(paths[one.instance] for one in used))
            number = slices[0].instance.series_number
            source = ScanSource(partial(scrubbed_path, files_used[0]), files_used, partial(_read_dicom, files_used))
            stem = "coils" if number is None else f"series-{number}"
            yield CoilImages(source, stem, has_phase=len(used) == 2 * len(slices))


def _read_dicom(files: Sequence[Path]) -> Scan:
    """Read a series of per-coil magnitudes and their phases, with the channels in the natural order of their names."""
    from coil2coil.formats.dicom.phases import PhaseIndex
    from coil2coil.formats.dicom.series import DicomSeries

    instances = list(read_headers(files).values())
    magnitudes = [instance for instance in instances if instance.slices]
    dicom = DicomSeries(magnitudes, PhaseIndex(instances))
    coils = {}
    if failure := next((one.skip_reason for one in magnitudes if one.skip_reason), None):
        raise InputError(f"one of its files cannot be used: {failure}")
    channels = _single_channels({_channel(group[0][0]) for group in dicom.groups})
    for group, phase in zip(dicom.groups, dicom.phases, strict=True):
        if (channel := _channel(group[0][0])) in channels:
            if phase is None:
                raise InputError(UNCERTAIN_PHASE)
            coils[channel] = with_phase(dicom.series(group), phase)
    return _scan("per-coil DICOM", [coils[channel] for channel in sorted(coils, key=_natural_order)])


def _channel(one: "Slice") -> str:
    return str(one.labels.coil)


def _single_channels(labels: set[str]) -> set[str]:
    """Drop the label of the combined image that scanners save beside the channels, which has a prefix: "C:A32"."""
    labels = {label for label in labels if label and not SEVERAL_CHANNELS.search(label)}
    plain = {label for label in labels if ":" not in label}
    return plain if len(plain) > 1 else labels


def _natural_order(channel: str) -> list[str]:
    """Make a sort key that puts H2 before H10."""
    return [part.zfill(8) for part in re.split(r"(\d+)", channel)]


def _scan(format: str, coils: Sequence[Series]) -> Scan:
    """Make a scan from each coil's complex series. The combined image keeps their axes and their geometry."""
    first = coils[0]
    if not all(same_grid(first, coil) and len(coil.volumes) == len(first.volumes) for coil in coils):
        raise InputError("its coils' images differ in size or position; give those of one scan")
    check_samples((len(coils), *first.shape))

    @cache_last_slab
    def load(volume: int) -> np.ndarray:
        images = np.empty((len(coils), *first.shape), np.complex64)
        for image, coil in zip(images, coils, strict=True):
            image[:] = np.nan_to_num(coil.read(volume), posinf=0, neginf=0)
        return images

    def take(index: tuple[Any, ...]) -> np.ndarray:
        return load(index[0])[index[1:]]

    layout = Layout(axes=("volume", "coil", "slice", "y", "x"), domain=Domain.IMAGES)
    scan = scan_from_array(format, (len(first.volumes), len(coils), *first.shape), take, layout)
    geometry = scan.geometry
    if first.steps is not None:
        between_slices, between_rows, between_columns = np.linalg.norm(first.steps, axis=0)[np.argsort(geometry.order)]
        voxel_size = float(between_slices), float(between_rows), float(between_columns)
        geometry = replace(geometry, voxel_size=voxel_size, affine=first.affine)
    return replace(scan, geometry=geometry, notes=(f"combined the magnitude and phase images of {len(coils)} coils",))
