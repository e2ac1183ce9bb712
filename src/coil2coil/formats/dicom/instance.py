"""The little that is kept of each object's header while a study is sorted into volumes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import inf

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset

from coil2coil.errors import InputError, Skip
from coil2coil.formats.acquisition_matrix import StatedEncoding
from coil2coil.formats.classify.vendors import DEEP_RESOLVE_TERMS, MAGNITUDE_TERMS
from coil2coil.formats.dicom import kinds, mosaic, pixels
from coil2coil.formats.dicom.acquisition_matrix import stated_encoding
from coil2coil.formats.dicom.identifiers import patient
from coil2coil.formats.dicom.reading import DAMAGED, FrameAttributes, numbers, private, terms, tolerant, values
from coil2coil.series.kinds import Kind, denoised_by_vendor
from coil2coil.series.limits import check_size

ALSO_PER_SERIES = ("SeriesNumber", "FrameOfReferenceUID", "PatientID")  # in case UIDs were blanked or reused
CONTENT = "FrameContentSequence"
MOSAIC = "tile"  # ends the contrast of a mosaic's slices


@dataclass(frozen=True, slots=True)
class Slice:
    """One magnitude picture: a file's only frame, one of its frames, or a tile of a mosaic."""

    instance: "Instance"
    frame: int
    tile: tuple[slice, slice]
    shape: tuple[int, int]
    rescale: tuple[float, float]  # slope, intercept
    position: tuple[float, ...]  # LPS millimetres; empty if the geometry is unknown
    orientation: tuple[float, ...]  # ImageOrientationPatient
    spacing: tuple[float, ...]  # between rows, between columns
    echo: tuple[float, ...]
    contrast: tuple[object, ...]  # slices that differ here or in echo never share a volume
    labels: tuple[
        object, ...
    ]  # these may vary within a volume, but can tell apart slices at one place; first, the coil
    time: tuple[object, ...]  # orders the slices at one position
    b_value: tuple[float, ...]
    said_magnitude: bool
    encoding: StatedEncoding | None

    def facts(self) -> list[object]:
        """All that decides where it goes among the others, and what its values mean."""
        geometry = [self.shape, self.position, self.orientation, self.spacing]
        return [self.frame, geometry, self.rescale, self.echo, self.contrast, self.labels, self.time]


@dataclass(eq=False, slots=True)
class Instance:
    """One DICOM object, in a file or in memory."""

    load: Callable[[], Dataset]  # gives the whole of it, to keep
    uid: str = ""
    series_uid: str = ""
    series: tuple[str, ...] = ()  # all that tells its series from others
    patient: str = ""
    n_frames: int = 1
    instance_number: int | None = None
    number: int | None = None
    description: str = ""
    objection: InputError | OSError | MemoryError | None = None  # why it is skipped, or has failed
    slices: list[Slice] = field(default_factory=list)
    phases: list[Slice] = field(default_factory=list)  # its frames that hold angles
    digest: str = ""  # of its pixels and all that places them, once they have been read
    has_burned_in_text: bool = False


def describe(
    header: Dataset, load: Callable[[], Dataset], room: float = inf, *, force: bool = False, assume: bool = False
) -> Instance:
    """What an object is, from its header. One that is skipped or damaged still gives its series, if it can.

    `room` is the most bytes that the object can hold. `assume` takes every frame for a magnitude image.
    """
    instance = Instance(load)
    try:
        with tolerant():
            _fill(instance, header, room, force, assume)
    except InputError as error:
        instance.objection = type(error)(*error.args)  # without the frames, which would keep the header in memory
    return instance


def series_key(dataset: Dataset) -> tuple[str, ...]:
    named_by = ["SeriesInstanceUID"] if dataset.get("SeriesInstanceUID") else ["SeriesNumber", "SeriesDescription"]
    return tuple(str(dataset.get(keyword)) for keyword in ["StudyInstanceUID", *named_by])


def _fill(instance: Instance, dataset: Dataset, room: float, force: bool, assume: bool) -> None:
    instance.uid, instance.series_uid = str(dataset.SOPInstanceUID), str(dataset.get("SeriesInstanceUID") or "")
    instance.patient = patient(dataset)
    instance.series = (*series_key(dataset), *(str(dataset.get(keyword)) for keyword in ALSO_PER_SERIES))
    instance.number = next(map(int, numbers(dataset.get("SeriesNumber"))), None)
    instance.instance_number = next(map(int, numbers(dataset.get("InstanceNumber"))), None)
    instance.description = "\\".join(map(str, values(dataset.get("SeriesDescription"))))
    instance.has_burned_in_text = dataset.get("BurnedInAnnotation") == "YES"
    if "Modality" not in dataset and "Rows" not in dataset and dataset.SOPClassUID != uid.MediaStorageDirectoryStorage:
        raise InputError(DAMAGED)  # its class may be cut short too
    if reason := kinds.reason_from_class(dataset.SOPClassUID):
        raise Skip(reason)
    instance.n_frames = n_frames = pixels.n_frames(dataset)
    check_size((dataset.Rows, dataset.Columns, n_frames))
    pixels.check_frame_count(dataset, room)
    if reason := kinds.reason_from_header(dataset, force=force):
        raise Skip(reason)
    slices = []
    for index in range(n_frames):
        frame = FrameAttributes(dataset, index)
        found = kinds.frame_terms(frame)
        finding = None if assume else kinds.finding_from_frame(frame, found)
        is_phase = finding is not None and finding.kind is Kind.PHASE
        skipped = str(finding) if finding else None
        if not (skipped or force or DEEP_RESOLVE_TERMS.isdisjoint(found)):
            skipped = denoised_by_vendor("its image type")
        reason = reason or skipped
        if skipped and not is_phase:
            continue
        whole = _slice(instance, index, frame, found, assume)
        if is_phase:
            with suppress(InputError):
                instance.phases += _tiles(whole, dataset) if mosaic.is_tiled(dataset) else [whole]
        else:
            slices += _tiles(whole, dataset) if mosaic.is_tiled(dataset) else [whole]
    if not slices:
        raise Skip(reason)
    pixels.check_encoding(dataset.file_meta.TransferSyntaxUID)
    instance.slices = slices


def _slice(instance: Instance, index: int, frame: FrameAttributes, found: list[str], assume: bool) -> Slice:
    dataset = frame.dataset
    position = frame.numbers("PlanePositionSequence", "ImagePositionPatient")
    orientation = frame.numbers("PlaneOrientationSequence", "ImageOrientationPatient")
    spacing = frame.numbers("PixelMeasuresSequence", "PixelSpacing")
    placed = (len(position), len(orientation), len(spacing)) == (3, 6, 2) and min(spacing) > 0
    slope, intercept = (
        frame.numbers("PixelValueTransformationSequence", f"Rescale{x}") for x in ("Slope", "Intercept")
    )
    gradient = (frame.item("MRDiffusionSequence") or Dataset()).get("DiffusionGradientDirectionSequence") or [dataset]
    coil = private(dataset, 0x0051, "SIEMENS MR HEADER", 0x0F) or private(dataset, 0x0021, "SIEMENS MR SDI 02", 0x4F)
    coil = "".join(terms(coil))  # Siemens names the channel where it exports each one's image
    return Slice(
        instance=instance,
        frame=index,
        tile=np.s_[:, :],
        shape=(dataset.Rows, dataset.Columns),
        rescale=(slope[0] if any(slope[:1]) else 1.0, intercept[0] if intercept else 0.0),
        position=position if placed else (),
        orientation=orientation,
        spacing=spacing,
        echo=frame.numbers("MREchoSequence", "EffectiveEchoTime") or numbers(dataset.get("EchoTime")),
        contrast=(
            "\\".join(sorted(set(found))),
            frame.numbers("MREchoSequence", "EchoNumbers"),
            frame.numbers(CONTENT, "TemporalPositionIndex") or numbers(dataset.get("TemporalPositionIdentifier")),
            frame.numbers("MRModifierSequence", "InversionTimes") or numbers(dataset.get("InversionTime")),
            _b_value(frame),
        ),
        labels=(
            coil,
            str(frame.get(CONTENT, "StackID")),
            numbers(gradient[0].get("DiffusionGradientOrientation")),
            numbers(private(dataset, 0x0043, "GEMS_PARM_01", 0x39))[:1],  # the b-value, in diffusion scans
            "".join(terms(dataset.get("SequenceName"))),
            frame.numbers("MRTimingAndRelatedParametersSequence", "FlipAngle"),
            numbers(dataset.get("AcquisitionNumber")),
        ),
        time=(
            frame.numbers("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime"),
            frame.numbers(CONTENT, "DimensionIndexValues"),
            numbers(dataset.get("InstanceNumber")),
            str(frame.get(CONTENT, "FrameAcquisitionDateTime") or dataset.get("AcquisitionTime")),
            numbers(dataset.get("TriggerTime")),
        ),
        b_value=_b_value(frame),
        said_magnitude=assume or not MAGNITUDE_TERMS.isdisjoint(found),
        encoding=stated_encoding(frame, found),
    )


def _b_value(frame: FrameAttributes) -> tuple[float, ...]:
    return frame.numbers("MRDiffusionSequence", "DiffusionBValue") or numbers(
        private(frame.dataset, 0x0019, "SIEMENS MR HEADER", 0x0C)
    )


def _tiles(whole: Slice, dataset: Dataset) -> list[Slice]:
    """A mosaic's slices. It is a volume in itself, so unless they are stated, positions count from its first tile."""
    tiles = mosaic.tiles(dataset)
    whole = replace(whole, shape=(tiles[0][0].stop, tiles[0][1].stop), contrast=(*whole.contrast, MOSAIC))
    if len(places := mosaic.grid_positions(dataset)) == len(tiles) and (len(whole.orientation), len(whole.spacing)) == (
        6,
        2,
    ):
        return [replace(whole, tile=tile, position=place) for tile, place in zip(tiles, places, strict=True)]
    if not whole.position:
        return [replace(whole, tile=tile) for tile in tiles]
    step = mosaic.tile_step(dataset, np.cross(whole.orientation[:3], whole.orientation[3:]))
    return [replace(whole, tile=tile, position=tuple((index * step).tolist())) for index, tile in enumerate(tiles)]
