"""The little that is kept of each file's header while a study is sorted into volumes."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.filereader import read_file_meta_info

from coil2coil.errors import InputError
from coil2coil.images.dicom import kinds, mosaic, pixels
from coil2coil.images.dicom.reading import DAMAGED, FrameAttributes, numbers, private, read, terms, tolerant, values
from coil2coil.images.kinds import MAGNITUDE_TERMS, Skip
from coil2coil.images.limits import check_size

IDENTIFYING = (
    *("PatientName", "OtherPatientNames", "PatientBirthName", "PatientMotherBirthName", "PatientBirthDate"),
    *("PatientID", "OtherPatientIDs", "AccessionNumber", "ReferringPhysicianName"),
)
ALSO_PER_SERIES = ("SeriesNumber", "FrameOfReferenceUID", "PatientID")  # in case UIDs were blanked or reused
CONTENT = "FrameContentSequence"


@dataclass(frozen=True, slots=True)
class Slice:
    """One magnitude picture: a file's only frame, one of its frames, or a tile of a mosaic."""

    path: Path
    frame: int
    tile: tuple[slice, slice]
    shape: tuple[int, int]
    rescale: tuple[float, float]  # slope, intercept
    position: tuple[float, ...]  # LPS millimetres; empty if the geometry is unknown
    orientation: tuple[float, ...]  # ImageOrientationPatient
    spacing: tuple[float, ...]  # between rows, between columns
    echo: tuple[float, ...]
    contrast: tuple[object, ...]  # slices that differ here or in echo never share a volume
    labels: tuple[object, ...]  # these may vary within a volume, but can tell apart slices at one position
    time: tuple[object, ...]  # orders the slices at one position
    instance: str
    said_magnitude: bool


@dataclass
class Header:
    series: tuple[str, ...] = ()
    number: int | None = None
    description: str = ""
    identifiers: set[str] = field(default_factory=set)
    objection: InputError | None = None  # why the file is skipped, or has failed
    slices: list[Slice] = field(default_factory=list)
    is_dynamic: bool = False  # diffusion, fMRI or other echo-planar imaging, by its own account
    has_burned_in_text: bool = False


def read_header(path: Path, *, force: bool = False) -> Header:
    """What a file is. One that is skipped or damaged still gives its series and identifiers, if it can."""
    header = Header()
    try:
        with tolerant():
            _fill(header, path, force)
    except InputError as error:
        header.objection = error
    return header


def series_key(dataset: Dataset) -> tuple[str, ...]:
    named_by = ["SeriesInstanceUID"] if dataset.get("SeriesInstanceUID") else ["SeriesNumber", "SeriesDescription"]
    return tuple(str(dataset.get(keyword)) for keyword in ["StudyInstanceUID", *named_by])


def _fill(header: Header, path: Path, force: bool) -> None:
    with path.open("rb") as stream:
        meta = read_file_meta_info(path) if stream.read(132).endswith(b"DICM") else Dataset()
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:  # even its header means inflating it all
        if reason := kinds.reason_from_class(meta.MediaStorageSOPClassUID):
            raise Skip(reason)
        pixels.check_encoding(meta.TransferSyntaxUID)
    dataset = read(path, pixels=False)
    header.identifiers = {str(value) for keyword in IDENTIFYING for value in values(dataset.get(keyword))}
    header.series = (*series_key(dataset), *(str(dataset.get(keyword)) for keyword in ALSO_PER_SERIES))
    header.number = next(map(int, numbers(dataset.get("SeriesNumber"))), None)
    header.description = "\\".join(map(str, values(dataset.get("SeriesDescription"))))
    header.has_burned_in_text = dataset.get("BurnedInAnnotation") == "YES"
    if "Modality" not in dataset and "Rows" not in dataset and dataset.SOPClassUID != uid.MediaStorageDirectoryStorage:
        raise InputError(DAMAGED)  # its class may be cut short too
    if reason := kinds.reason_from_class(dataset.SOPClassUID):
        raise Skip(reason)
    n_frames = pixels.n_frames(dataset)
    check_size((dataset.Rows, dataset.Columns, n_frames))
    pixels.check_frame_count(dataset, path)
    if reason := kinds.reason_from_header(dataset, force=force):
        raise Skip(reason)
    header.is_dynamic = "EP" in terms(dataset.get("ScanningSequence"))
    slices = []
    for index in range(n_frames):
        frame = FrameAttributes(dataset, index)
        found = kinds.frame_terms(frame)
        if skipped := kinds.reason_from_frame(frame, found, force=force):
            reason = reason or skipped
            continue
        whole = _slice(path, index, frame, found)
        slices += _tiles(whole, dataset) if "MOSAIC" in found else [whole]
        header.is_dynamic |= bool({"DIFFUSION", "FMRI"}.intersection(found)) or any(_b_value(frame))
    if not slices:
        raise Skip(reason)
    pixels.check_encoding(dataset.file_meta.TransferSyntaxUID)
    header.slices = slices


def _slice(path: Path, index: int, frame: FrameAttributes, found: list[str]) -> Slice:
    dataset = frame.dataset
    position = frame.numbers("PlanePositionSequence", "ImagePositionPatient")
    orientation = frame.numbers("PlaneOrientationSequence", "ImageOrientationPatient")
    spacing = frame.numbers("PixelMeasuresSequence", "PixelSpacing")
    placed = (len(position), len(orientation), len(spacing)) == (3, 6, 2) and min(spacing) > 0
    slope, intercept = (
        frame.numbers("PixelValueTransformationSequence", f"Rescale{x}") for x in ("Slope", "Intercept")
    )
    gradient = (frame.item("MRDiffusionSequence") or Dataset()).get("DiffusionGradientDirectionSequence") or [dataset]
    return Slice(
        path=path,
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
        instance=f"{dataset.SOPInstanceUID}/{index}",
        said_magnitude=not MAGNITUDE_TERMS.isdisjoint(found),
    )


def _b_value(frame: FrameAttributes) -> tuple[float, ...]:
    return frame.numbers("MRDiffusionSequence", "DiffusionBValue") or numbers(
        private(frame.dataset, 0x0019, "SIEMENS MR HEADER", 0x0C)
    )


def _tiles(whole: Slice, dataset: Dataset) -> list[Slice]:
    """A mosaic's slices. It is a volume in itself, so positions count from its first tile."""
    tiles = mosaic.tiles(dataset)
    whole = replace(whole, shape=(tiles[0][0].stop, tiles[0][1].stop), contrast=(whole.path, whole.frame))
    if not whole.position:
        return [replace(whole, tile=tile) for tile in tiles]
    step = mosaic.tile_step(dataset, np.cross(whole.orientation[:3], whole.orientation[3:]))
    return [replace(whole, tile=tile, position=tuple((index * step).tolist())) for index, tile in enumerate(tiles)]
