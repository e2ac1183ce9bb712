"""Reading Siemens twix files (.dat), of the software lines VB to XA."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from coil2coil.errors import InputError, Skip
from coil2coil.raw.checks.problem import EPI, MULTI_SLICE, NON_CARTESIAN
from coil2coil.raw.layout import Layout
from coil2coil.raw.limits import BYTES_PER_SAMPLE
from coil2coil.raw.readers.encoding import Encoding
from coil2coil.raw.readers.kspace_assembly import assemble, with_noise
from coil2coil.raw.readers.readout_table import EARLIER_NOISE_SCAN, Readouts
from coil2coil.raw.readers.twix_headers import (
    CHANNEL_HEADER_BYTES,
    MAX_MEASUREMENTS,
    MEASUREMENT_ENTRY,
    VB_HEADER,
    VD_HEADER,
    Flag,
    Protocol,
)
from coil2coil.raw.scan import Scan

_TRUNCATED = "the twix file is truncated; copy it again"
_NOT_IMAGE = (
    Flag.REAL_TIME_FEEDBACK,
    Flag.HP_FEEDBACK,
    Flag.REFERENCE_PHASE_STABILISATION,
    Flag.PHASE_STABILISATION,
    Flag.PHASE_CORRECTION,
    Flag.NOISE,
    Flag.DUMMY,
    Flag.B1_CONTROL,
    Flag.VOP,
    Flag.UNNAMED_60,
)
# The timing of noise readouts is not in the protocol. These values are those of siemens_to_ismrmrd.
_XA_NOISE_DWELL_NS = 5000
_VB_NOISE_READOUT_NS = 1e9 / 130
_VD_NOISE_READOUT_NS = 7.68e6
_NOISE_DWELL_NS = {'"AdjCoilSens"': 5000, '"AdjQuietCoilSens"': 4000}
_PATIENT_FIELDS = rb'"t?Patients?(?:Name|ID|BirthDay)">\s*{\s*"([^"]*)"'
_MAX_HEADER_BYTES = 2**22
_VOLUME_COUNTERS = ("Ide", "Idd", "Idc", "Idb", "Ida", "Rep", "Set", "Phs", "Eco")
_MIN_VB_HEADER_BYTES = 10000  # a VB file starts with its header's length, and a later one with a small number
_PATIENT_NAME_IN_TABLE = slice(32, 96)  # bytes, in the first entry of the table of measurements
_LENGTH_BITS = 25  # the higher bits of a readout's first word are flags
_UNIT_QUATERNION_TOLERANCE = 1e-2
_USUAL_READOUT_OVERSAMPLING = 2.0


class _Measurement(NamedTuple):
    protocol: Protocol
    heads: np.ndarray  # the readouts' headers, as a structured array
    readouts: Readouts


def read(path: Path, layout: Layout) -> Scan:
    """Read the file's last measurement, which is the scan. Earlier ones are adjustments, such as the noise scan."""
    layout = layout.with_sequence_beside(path)
    with path.open("rb") as stream:
        starts, is_vb = _measurements(stream)
        protocol, heads, readouts = _read_measurement(path, stream, starts[-1], is_vb)
        readouts = readouts.against_gradients()
        notes: tuple[str, ...] = ()
        encoding = _encoding(protocol, heads[readouts.is_image]) if readouts.is_image.any() else None
        if encoding is None:
            unknown = "voxel size and position are" if layout.sequence is None else "the position is"
            notes = (f"the protocol does not describe these readouts (Pulseq), so {unknown} unknown",)
            readouts = replace(readouts, directions=np.zeros_like(readouts.directions))
        scan = assemble("Siemens twix", readouts, encoding or Encoding(), notes, layout)
        for start in reversed(starts[:-1]):
            if scan.noise is None:
                earlier = _read_measurement(path, stream, start, is_vb).readouts
                scan = with_noise(scan, earlier.noise(readouts, EARLIER_NOISE_SCAN))
    return scan


def patient_fields(path: Path) -> list[bytes]:
    """Search the first measurement's header for the patient's identifiers. One file is of one patient."""
    with path.open("rb") as stream:
        start = stream.read(_MAX_HEADER_BYTES)
    in_table = [start[_PATIENT_NAME_IN_TABLE].partition(b"\0")[0]] if start[:4] == bytes(4) else []  # VD and later
    return in_table + re.findall(_PATIENT_FIELDS, start)


def _measurements(stream: BinaryIO) -> tuple[list[int], bool]:
    """Where each measurement starts, and whether the file is of the older kind, which holds just one."""
    first, second = np.frombuffer(stream.read(8).ljust(8, b"\0"), "<u4").tolist()
    if not 0 < second <= MAX_MEASUREMENTS:
        raise Skip("not a Siemens twix file; give the .dat file that the scanner exported")
    if first >= _MIN_VB_HEADER_BYTES:
        return [0], True
    table = stream.read(second * MEASUREMENT_ENTRY.itemsize)
    if len(table) < second * MEASUREMENT_ENTRY.itemsize:
        raise InputError(_TRUNCATED)
    return np.frombuffer(table, MEASUREMENT_ENTRY)["start"].tolist(), False


def _flag(heads: np.ndarray, *flags: Flag) -> np.ndarray:
    """Tell for each header whether any of these flags is set."""
    return heads["flags"] & np.uint64(sum(1 << flag for flag in flags)) != 0


def _read_measurement(path: Path, stream: BinaryIO, start: int, is_vb: bool) -> _Measurement:
    """Index the measurement that begins at the byte `start`. Its samples are read when they are asked for."""
    size = path.stat().st_size
    stream.seek(min(start, size))
    data_start = start + int.from_bytes(stream.read(4), "little")
    if data_start >= size:
        raise InputError(_TRUNCATED)
    protocol = Protocol(stream.read(max(0, data_start - start - 4)))
    head_type = VB_HEADER if is_vb else VD_HEADER
    # VB repeats the whole header for each channel. Later versions give it once, then a short one for each channel.
    lead, gap = (0, head_type.itemsize) if is_vb else (head_type.itemsize, CHANNEL_HEADER_BYTES)
    heads, offsets = _index_readouts(stream, data_start, size, head_type, lead, gap)

    @cache
    def factors(n_coils: int) -> np.ndarray:
        """Return the factors for lines that are flagged as recorded at the receiver's low gain.

        They may be missing if all lines are flagged, since a factor common to all lines does no harm.
        """
        found = protocol.correction_factors(n_coils)
        if found is None and not _flag(heads[~_flag(heads, *_NOT_IMAGE)], Flag.RAW_DATA_CORRECTION).all():
            raise InputError("some lines need raw-data correction factors that the header lacks; export it again")
        return np.ones((1, 1), np.complex64) if found is None else found[:, None]

    def load(indices: np.ndarray) -> list[np.ndarray]:
        lines = []
        with path.open("rb") as file:
            for head, offset in zip(heads[indices], offsets[indices], strict=True):
                channel = np.dtype([("header", f"V{gap}"), ("data", "<c8", (int(head["n_samples"]),))])
                file.seek(offset + lead)
                data = np.frombuffer(file.read(channel.itemsize * int(head["n_coils"])), channel)["data"]
                lines.append(data * factors(len(data)) if _flag(head, Flag.RAW_DATA_CORRECTION) else data)
        return lines

    counters = heads["counters"]
    useful = ~_flag(heads, *_NOT_IMAGE)
    dwell = protocol.number("sRXSPEC.alDwellTime[0]", 0)
    is_image = useful & (~_flag(heads, Flag.REFERENCE) | _flag(heads, Flag.REFERENCE_AND_IMAGE))
    is_noise = _flag(heads, Flag.NOISE)
    readouts = Readouts(
        is_image=is_image,
        is_reference=useful & _flag(heads, Flag.REFERENCE, Flag.REFERENCE_AND_IMAGE),
        is_noise=is_noise,
        is_phase_correction=_flag(heads, Flag.PHASE_CORRECTION),
        is_reversed=_flag(heads, Flag.REFLECTED),
        line=counters["Lin"].astype(int),
        partition=counters["Par"].astype(int),
        slice=counters["Sli"].astype(int),
        volume=np.column_stack([counters[name] for name in _VOLUME_COUNTERS]),
        average=counters["Ave"].astype(int),
        segment=counters["Seg"].astype(int),
        n_coils=heads["n_coils"].astype(int),
        n_samples=heads["n_samples"].astype(int),
        centre_sample=heads["centre_sample"].astype(int),
        discard_before=heads["discard_before"].astype(int),
        discard_after=heads["discard_after"].astype(int),
        dwell=np.where(is_noise, _noise_dwell(protocol, heads["n_samples"], is_vb), dwell),
        position=heads["position"].astype(float),
        directions=_directions(heads["quaternion"]),
        load=load,
        repetition_column=_VOLUME_COUNTERS.index("Rep"),
    )
    return _Measurement(protocol, heads, readouts)


def _noise_dwell(protocol: Protocol, n_samples: np.ndarray, is_vb: bool) -> np.ndarray | float:
    """Return the dwell time of noise readouts with so many samples, in nanoseconds."""
    if protocol.is_xa:
        return _XA_NOISE_DWELL_NS
    usual = (_VB_NOISE_READOUT_NS if is_vb else _VD_NOISE_READOUT_NS) / np.maximum(n_samples, 1)
    return _NOISE_DWELL_NS.get(protocol.settings.get("tProtocolName", ""), usual)


def _index_readouts(
    stream: BinaryIO, offset: int, size: int, head_type: np.dtype, lead: int, gap: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the header and the file offset of every readout, from `offset` to the mark that ends the measurement.

    A readout has `lead` bytes of header, and `gap` more before each channel's samples. `size` is that of the file.
    """
    heads = bytearray()
    offsets: list[int] = []
    while offset + head_type.itemsize <= size:
        stream.seek(offset)
        block = stream.read(head_type.itemsize)
        head = np.frombuffer(block, head_type)[0]
        flags, n_coils = int(head["flags"]), int(head["n_coils"])
        if flags & 1 << Flag.ACQUISITION_END:
            return np.frombuffer(heads, head_type), np.array(offsets, int)
        if flags & 1 << Flag.SYNC_DATA:
            length = int(head["length"]) % 2**_LENGTH_BITS
        else:
            length = lead + n_coils * (gap + BYTES_PER_SAMPLE * int(head["n_samples"])) if n_coils else 0
            heads += block
            offsets.append(offset)
        if length == 0:
            break
        offset += length
    raise InputError(_TRUNCATED)


def _directions(quaternions: np.ndarray) -> np.ndarray:
    """Turn quaternions (w, x, y, z), (n, 4), into the readout, phase and slice directions, (n, 3, 3).

    The rotation's columns are phase, readout and slice. A quaternion that is not of unit length gives zeros.
    """
    known = np.abs(np.linalg.norm(quaternions, axis=1) - 1) < _UNIT_QUATERNION_TOLERANCE
    directions = np.zeros((len(quaternions), 3, 3))
    if known.any():
        matrices = Rotation.from_quat(np.roll(quaternions[known], -1, axis=1)).as_matrix()
        directions[known] = matrices.swapaxes(1, 2)[:, [1, 0, 2]]
    return directions


def _encoding(protocol: Protocol, heads: np.ndarray) -> Encoding | None:
    """Read the encoded space from the protocol, and refuse what is not plain Cartesian.

    The protocol of a Pulseq sequence gives None, unless the scanner was set up to reconstruct just these readouts.
    """
    number = protocol.number
    base = number("sKSpace.lBaseResolution")
    oversampling = protocol.parameter("Dicom", "flReadoutOSFactor") or _USUAL_READOUT_OVERSAMPLING
    sequence = protocol.settings.get("tSequenceFileName", "").lower()
    if "pulseq" in sequence:
        counters = heads["counters"]
        found = int(heads["n_samples"].max()), int(counters["Lin"].max()) + 1, int(counters["Par"].max()) + 1
        described = round(base * oversampling), number("sKSpace.lPhaseEncodingLines"), 1
        if found != described or found[1] != protocol.parameter("Config", "NLinMeas"):
            return None
    elif number("sKSpace.ucTrajectory", 1) != 1:
        raise InputError(str(NON_CARTESIAN))
    elif number("sFastImaging.lEPIFactor", 1) > 1 and (_flag(heads, Flag.REFLECTED).any() or "\\ep" in sequence):
        # The factor alone does not tell: other sequences' protocols may carry a leftover one.
        raise InputError(str(EPI))
    if number("sSliceAcceleration.lMultiBandFactor", 1) > 1:
        raise InputError(str(MULTI_SLICE))

    sides = ("dThickness", "dPhaseFOV", "dReadoutFOV")
    image_fov = np.array([number(f"sSliceArray.asSlice[0].{side}") for side in sides], float)
    image_matrix = np.array([number("sKSpace.lImagesPerSlab", 1), base * image_fov[1] / image_fov[2], base])
    extra = (number(f"sKSpace.d{axis}OversamplingForDialog", 0) for axis in ("Slice", "Phase"))
    factors = np.array([*(1 + share for share in extra), oversampling])
    return Encoding(
        matrix=tuple(round(n) for n in image_matrix * factors),
        fov=tuple((image_fov * factors).tolist()),
        image_matrix=tuple(round(n) for n in image_matrix),
        image_fov=tuple(image_fov.tolist()),
        centre=(int(heads["centre_partition"][0]) or None, int(heads["centre_line"][0]) or None),
    )
