"""Describing a DICOM object by the few attributes that are needed to sort a study into series and volumes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset

from coil2coil.errors import InputError, Skip
from coil2coil.formats.classify.vendors import DEEP_RESOLVE_TERMS, MAGNITUDE_TERMS
from coil2coil.formats.dicom import classification, mosaic, pixels, private_tags, reading
from coil2coil.formats.dicom.acquisition_matrix import stated_encoding
from coil2coil.formats.dicom.identifiers import patient_digest
from coil2coil.formats.dicom.reading import (
    DAMAGED,
    FrameAttributes,
    first_integer,
    numbers,
    private,
    reporting_damage,
    terms,
    values,
)
from coil2coil.formats.dicom.slices import Contrast, Labels, Rescale, Slice, Timing
from coil2coil.series.kinds import Kind, VendorDenoising
from coil2coil.series.limits import check_size

FRAME_CONTENT = "FrameContentSequence"


class SeriesKey(tuple[str, ...]):
    """The attributes that tell one series from the others, as text. The key is empty if the header is unreadable.

    Anonymisers blank and reuse UIDs, so the series' number, frame of reference and patient count too. A series without
    a UID goes by its number and description, which makes its key one longer. Stored hashes depend on this layout.
    """

    __slots__ = ()

    @classmethod
    def of(cls, dataset: Dataset) -> "SeriesKey":
        name = ["SeriesInstanceUID"] if dataset.get("SeriesInstanceUID") else ["SeriesNumber", "SeriesDescription"]
        keywords = ["StudyInstanceUID", *name, "SeriesNumber", "FrameOfReferenceUID", "PatientID"]
        return cls(str(dataset.get(keyword)) for keyword in keywords)

    @property
    def study(self) -> str:
        return self[0]

    @property
    def study_and_series(self) -> tuple[str, ...]:
        """The study's UID, with the series' UID or else its number."""
        return self[:2]

    @property
    def frame_of_reference(self) -> str:
        return self[-2]

    @property
    def patient_id(self) -> str:
        return self[-1]


@dataclass(eq=False, slots=True)
class Instance:
    """One DICOM object, in a file or in memory, without its header or its pixels.

    Attributes:
        load: Reads the whole object. The caller may keep and change what it returns.
        uid: Its SOPInstanceUID.
        series_uid: Its SeriesInstanceUID.
        patient: A hash of the patient's identifiers.
        series_number: Its SeriesNumber.
        description: Its SeriesDescription.
        skip_reason: The reason why it is skipped or has failed, if it is or has.
        slices: Its magnitude pictures.
        phases: Its phase pictures.
        digest: A hash of its pixels and of all that places them. `DicomSeries` sets it on reading the pixels.
    """

    load: Callable[[], Dataset]
    uid: str = ""
    series_uid: str = ""
    series: SeriesKey = field(default_factory=SeriesKey)
    patient: str = ""
    n_frames: int = 1
    instance_number: int | None = None
    series_number: int | None = None
    description: str = ""
    skip_reason: InputError | OSError | MemoryError | None = None
    slices: list[Slice] = field(default_factory=list)
    phases: list[Slice] = field(default_factory=list)
    digest: str = ""
    has_burned_in_text: bool = False


def describe(
    header: Dataset, load: Callable[[], Dataset], room: float = inf, *, force: bool = False, assume: bool = False
) -> Instance:
    """Describe an object from its header.

    An object that is skipped or damaged raises no error. It gets a `skip_reason`, and keeps what could be read before.

    Args:
        header: The object's attributes, which need not include the pixels.
        load: Reads the whole object.
        room: The most bytes that the object can hold. A header that claims more pixels is damaged.
        force: Accept images that were already denoised.
        assume: Take every frame for a magnitude image.
    """
    instance = Instance(load)
    try:
        with reporting_damage():
            _read_identity(instance, header)
            _read_slices(instance, header, room, force, assume)
    except InputError as error:
        instance.skip_reason = type(error)(*error.args)  # without the traceback, which would keep the header in memory
    return instance


def describe_file(path: Path, *, force: bool = False, assume: bool = False) -> Instance:
    """Describe the object in a file, as `describe` does. Raises InputError if the header cannot be parsed at all."""
    header = reading.read(path, pixels=False)
    return describe(header, partial(reading.read, path), reading.max_content_bytes(path), force=force, assume=assume)


def _read_identity(instance: Instance, dataset: Dataset) -> None:
    """Fill in the attributes that name the object, its series and its patient."""
    instance.uid = str(dataset.SOPInstanceUID)
    instance.series_uid = str(dataset.get("SeriesInstanceUID") or "")
    instance.patient = patient_digest(dataset)
    instance.series = SeriesKey.of(dataset)
    instance.series_number = first_integer(dataset.get("SeriesNumber"))
    instance.instance_number = first_integer(dataset.get("InstanceNumber"))
    instance.description = "\\".join(map(str, values(dataset.get("SeriesDescription"))))
    instance.has_burned_in_text = dataset.get("BurnedInAnnotation") == "YES"


def _read_slices(instance: Instance, dataset: Dataset, room: float, force: bool, assume: bool) -> None:
    """Fill in the object's magnitude and phase pictures. Raises Skip if it has no magnitude picture."""
    if "Modality" not in dataset and "Rows" not in dataset and dataset.SOPClassUID != uid.MediaStorageDirectoryStorage:
        raise InputError(DAMAGED)  # its SOP class may be cut short too
    if reason := classification.reason_from_class(dataset.SOPClassUID):
        raise Skip(reason)
    instance.n_frames = pixels.n_frames(dataset)
    check_size((dataset.Rows, dataset.Columns, instance.n_frames))
    pixels.check_frame_count(dataset, room)
    if reason := classification.reason_from_header(dataset, force=force):
        raise Skip(reason)

    magnitudes: list[Slice] = []
    skip_reasons: list[str] = []
    for index in range(instance.n_frames):
        frame = FrameAttributes(dataset, index)
        frame_type = classification.frame_terms(frame)
        finding = None if assume else classification.finding_from_frame(frame, frame_type)
        if finding:
            skip_reasons.append(str(finding))
            if finding.kind is Kind.PHASE:
                phase = _frame_slice(instance, index, frame, frame_type, assume)
                with suppress(InputError):  # a phase that cannot be unpacked is merely not used
                    instance.phases += _unpack_mosaic(phase, dataset)
        elif not force and DEEP_RESOLVE_TERMS.intersection(frame_type):
            skip_reasons.append(str(VendorDenoising("its image type")))
        else:
            magnitudes += _unpack_mosaic(_frame_slice(instance, index, frame, frame_type, assume), dataset)
    if not magnitudes:
        raise Skip(skip_reasons[0])
    pixels.check_encoding(dataset.file_meta.TransferSyntaxUID)
    instance.slices = magnitudes


def _frame_slice(instance: Instance, index: int, frame: FrameAttributes, frame_type: list[str], assume: bool) -> Slice:
    """Describe a whole frame as one slice."""
    dataset = frame.dataset
    position = frame.numbers("PlanePositionSequence", "ImagePositionPatient")
    orientation = frame.numbers("PlaneOrientationSequence", "ImageOrientationPatient")
    spacing = frame.numbers("PixelMeasuresSequence", "PixelSpacing")
    has_geometry = (len(position), len(orientation), len(spacing)) == (3, 6, 2) and min(spacing) > 0
    return Slice(
        instance=instance,
        frame=index,
        tile=np.s_[:, :],
        shape=(dataset.Rows, dataset.Columns),
        rescale=_rescale(frame),
        position=position if has_geometry else (),
        orientation=orientation,
        spacing=spacing,
        echo=frame.numbers("MREchoSequence", "EffectiveEchoTime") or numbers(dataset.get("EchoTime")),
        contrast=_contrast(frame, frame_type),
        labels=_labels(frame),
        time=_timing(frame),
        is_stated_magnitude=assume or not MAGNITUDE_TERMS.isdisjoint(frame_type),
        encoding=stated_encoding(frame, frame_type),
    )


def _rescale(frame: FrameAttributes) -> Rescale:
    """Read a frame's rescale. A slope that is missing or zero counts as 1."""
    slope = frame.number("PixelValueTransformationSequence", "RescaleSlope")
    intercept = frame.number("PixelValueTransformationSequence", "RescaleIntercept")
    return Rescale(slope or 1.0, 0.0 if intercept is None else intercept)


def _contrast(frame: FrameAttributes, frame_type: list[str]) -> Contrast:
    """Read each attribute from where Enhanced MR keeps it, or else from where a classic image does."""
    dataset = frame.dataset
    temporal_position = frame.numbers(FRAME_CONTENT, "TemporalPositionIndex")
    b_value = frame.numbers("MRDiffusionSequence", "DiffusionBValue")
    return Contrast(
        frame_type="\\".join(sorted(set(frame_type))),
        echo_number=frame.numbers("MREchoSequence", "EchoNumbers"),
        temporal_position=temporal_position or numbers(dataset.get("TemporalPositionIdentifier")),
        inversion_time=frame.numbers("MRModifierSequence", "InversionTimes") or numbers(dataset.get("InversionTime")),
        b_value=b_value or numbers(private(dataset, private_tags.SIEMENS_B_VALUE)),
    )


def _labels(frame: FrameAttributes) -> Labels:
    """Read the attributes that can tell apart several slices at one position."""
    dataset = frame.dataset
    diffusion = frame.item("MRDiffusionSequence") or Dataset()
    gradients = diffusion.get("DiffusionGradientDirectionSequence") or [dataset]
    coil = private(dataset, private_tags.SIEMENS_COIL) or private(dataset, private_tags.SIEMENS_XA_COIL)
    return Labels(
        coil="".join(terms(coil)),
        stack_id=str(frame.get(FRAME_CONTENT, "StackID")),
        diffusion_direction=numbers(gradients[0].get("DiffusionGradientOrientation")),
        ge_b_value=numbers(private(dataset, private_tags.GE_DIFFUSION_VALUES))[:1],
        sequence_name="".join(terms(dataset.get("SequenceName"))),
        flip_angle=frame.numbers("MRTimingAndRelatedParametersSequence", "FlipAngle"),
        acquisition_number=numbers(dataset.get("AcquisitionNumber")),
    )


def _timing(frame: FrameAttributes) -> Timing:
    """Read the attributes that put slices in temporal order."""
    dataset = frame.dataset
    return Timing(
        cardiac_delay=frame.numbers("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime"),
        dimension_indices=frame.numbers(FRAME_CONTENT, "DimensionIndexValues"),
        instance_number=numbers(dataset.get("InstanceNumber")),
        time_of_day=str(frame.get(FRAME_CONTENT, "FrameAcquisitionDateTime") or dataset.get("AcquisitionTime")),
        trigger_time=numbers(dataset.get("TriggerTime")),
    )


def _unpack_mosaic(whole: Slice, dataset: Dataset) -> list[Slice]:
    """Split a mosaic into one slice for each tile. Any other frame is returned as the one slice that it is.

    United Imaging states each tile's position. Siemens does not, but a mosaic is a volume in itself, so positions
    that count from its first tile are enough.
    """
    if not mosaic.is_tiled(dataset):
        return [whole]
    tiles = mosaic.tiles(dataset)
    first_rows, first_columns = tiles[0]
    template = replace(whole, shape=(first_rows.stop, first_columns.stop), is_mosaic_tile=True)
    positions = mosaic.grid_positions(dataset)
    has_stated_positions = len(positions) == len(tiles) and len(whole.orientation) == 6 and len(whole.spacing) == 2
    if not has_stated_positions:
        if not whole.position:
            return [replace(template, tile=tile) for tile in tiles]
        step = mosaic.tile_step(dataset, whole.normal)
        positions = [tuple((index * step).tolist()) for index in range(len(tiles))]
    return [replace(template, tile=tile, position=position) for tile, position in zip(tiles, positions, strict=True)]
