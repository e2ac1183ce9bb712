"""Siemens twix (.dat), VB to XA."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from scipy.spatial.transform import Rotation

from coil2coil.errors import InputError, Skip
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers.encoding import Encoding
from coil2coil.raw.readers.readout_table import EPI, Readouts
from coil2coil.raw.readers.readouts import assemble, with_noise
from coil2coil.raw.readers.twix_headers import (
    CHANNEL_HEADER_BYTES,
    FLAG_BITS,
    MEASUREMENT_ENTRY,
    MOST_MEASUREMENTS,
    VB_HEADER,
    VD_HEADER,
    Protocol,
)
from coil2coil.raw.scan import Scan

_TRUNCATED = "the twix file is truncated; copy it again"
_NOT_IMAGE = FLAG_BITS.keys() - {"end", "sync data", "reference", "reference and image", "reflected", "correct"}
_NOISE_DWELL_NS = {'"AdjCoilSens"': 5000, '"AdjQuietCoilSens"': 4000}
_PATIENT_FIELDS = rb'"t?Patients?(?:Name|ID|BirthDay)">\s*{\s*"([^"]*)"'
_LONGEST_HEADER = 2**22
_VOLUME_COUNTERS = ("Ide", "Idd", "Idc", "Idb", "Ida", "Rep", "Set", "Phs", "Eco")


def read(path: Path, layout: Layout) -> Scan:
    """The file's last measurement is the scan. Earlier ones are adjustments, among them the noise scan."""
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
                earlier = _read_measurement(path, stream, start, is_vb)[2]
                scan = with_noise(scan, earlier.noise(readouts, "the noise scan of an earlier measurement"))
    return scan


def patient_fields(path: Path) -> list[bytes]:
    """From the first measurement's header. The measurements of one file are of one patient."""
    with path.open("rb") as stream:
        start = stream.read(_LONGEST_HEADER)
    in_table = [start[32:96].partition(b"\0")[0]] if start[:4] == bytes(4) else []  # VD and later
    return in_table + re.findall(_PATIENT_FIELDS, start)


def _measurements(stream: BinaryIO) -> tuple[list[int], bool]:
    """Where each measurement starts, and whether the file is of the older kind, which holds just one."""
    first, second = np.frombuffer(stream.read(8).ljust(8, b"\0"), "<u4").tolist()
    if not 0 < second <= MOST_MEASUREMENTS:
        raise Skip("not a Siemens twix file; give the .dat file that the scanner exported")
    if first >= 10000:
        return [0], True
    table = stream.read(second * MEASUREMENT_ENTRY.itemsize)
    if len(table) < second * MEASUREMENT_ENTRY.itemsize:
        raise InputError(_TRUNCATED)
    return np.frombuffer(table, MEASUREMENT_ENTRY)["start"].tolist(), False


def _flag(heads: np.ndarray, *names: str) -> np.ndarray:
    return heads["flags"] & np.uint64(sum(1 << FLAG_BITS[name] for name in names)) != 0


def _read_measurement(path: Path, stream: BinaryIO, start: int, is_vb: bool) -> tuple[Protocol, np.ndarray, Readouts]:
    size = path.stat().st_size
    stream.seek(min(start, size))
    data_start = start + int.from_bytes(stream.read(4), "little")
    if data_start >= size:
        raise InputError(_TRUNCATED)
    protocol = Protocol(stream.read(max(0, data_start - start - 4)))
    head_type = VB_HEADER if is_vb else VD_HEADER
    # VB repeats the whole header for each channel. Later versions give it once, then a short one for each channel.
    lead, gap = (0, head_type.itemsize) if is_vb else (head_type.itemsize, CHANNEL_HEADER_BYTES)
    heads, offsets = _walk(stream, data_start, size, head_type, lead, gap)

    @cache
    def factors(n_coils: int) -> np.ndarray:
        """Lines recorded at the receiver's low gain are flagged. A factor common to all lines would do no harm."""
        found = protocol.correction_factors(n_coils)
        if found is None and not _flag(heads[~_flag(heads, *_NOT_IMAGE)], "correct").all():
            raise InputError("some lines need raw-data correction factors that the header lacks; export it again")
        return np.ones((1, 1), np.complex64) if found is None else found[:, None]

    def load(indices: np.ndarray) -> list[np.ndarray]:
        lines = []
        with path.open("rb") as file:
            for head, offset in zip(heads[indices], offsets[indices], strict=True):
                channel = np.dtype([("header", f"V{gap}"), ("data", "<c8", (int(head["n_samples"]),))])
                file.seek(offset + lead)
                data = np.frombuffer(file.read(channel.itemsize * int(head["n_coils"])), channel)["data"]
                lines.append(data * factors(len(data)) if _flag(head, "correct") else data)
        return lines

    counters = heads["counters"]
    useful = ~_flag(heads, *_NOT_IMAGE)
    dwell = protocol.number("sRXSPEC.alDwellTime[0]", 0)
    is_image = useful & (~_flag(heads, "reference") | _flag(heads, "reference and image"))
    is_noise = _flag(heads, "noise")
    readouts = Readouts(
        is_image=is_image,
        is_reference=useful & _flag(heads, "reference", "reference and image"),
        is_noise=is_noise,
        is_phase_correction=_flag(heads, "phase correction"),
        is_reversed=_flag(heads, "reflected"),
        line=counters["Lin"].astype(int),
        partition=counters["Par"].astype(int),
        slice=counters["Sli"].astype(int),
        volume=np.column_stack([counters[name] for name in _VOLUME_COUNTERS]),
        repeat=np.column_stack([counters["Ave"], counters["Seg"]]),
        n_coils=heads["n_coils"].astype(int),
        n_samples=heads["n_samples"].astype(int),
        centre_sample=heads["centre_sample"].astype(int),
        discard=heads["discard"].astype(int),
        dwell=np.where(is_noise, _noise_dwell(protocol, heads["n_samples"], is_vb), dwell),
        position=heads["position"].astype(float),
        directions=_directions(heads["quaternion"]),
        load=load,
        repetition_column=_VOLUME_COUNTERS.index("Rep"),
    )
    return protocol, heads, readouts


def _noise_dwell(protocol: Protocol, n_samples: np.ndarray, is_vb: bool) -> np.ndarray | float:
    """In ns. The protocol's dwell time is not that of its noise readouts; these are siemens_to_ismrmrd's values."""
    if protocol.is_xa:
        return 5000
    usual = (1e9 / 130 if is_vb else 7.68e6) / np.maximum(n_samples, 1)
    return _NOISE_DWELL_NS.get(protocol.settings.get("tProtocolName", ""), usual)


def _walk(
    stream: BinaryIO, offset: int, size: int, head_type: np.dtype, lead: int, gap: int
) -> tuple[np.ndarray, np.ndarray]:
    """The header and file offset of every readout, up to the mark that ends the measurement."""
    end, sync = (1 << FLAG_BITS[name] for name in ("end", "sync data"))
    heads = bytearray()
    offsets: list[int] = []
    while offset + head_type.itemsize <= size:
        stream.seek(offset)
        block = stream.read(head_type.itemsize)
        head = np.frombuffer(block, head_type)[0]
        flags, n_coils = int(head["flags"]), int(head["n_coils"])
        if flags & end:
            return np.frombuffer(heads, head_type), np.array(offsets, int)
        if flags & sync:
            length = int(head["length"]) % 2**25
        else:
            length = (lead + n_coils * (gap + 8 * int(head["n_samples"]))) * bool(n_coils)
            heads += block
            offsets.append(offset)
        if length == 0:
            break
        offset += length
    raise InputError(_TRUNCATED)


def _directions(quaternions: np.ndarray) -> np.ndarray:
    """The rotation's columns are phase, readout and slice."""
    known = np.abs(np.linalg.norm(quaternions, axis=1) - 1) < 1e-2
    directions = np.zeros((len(quaternions), 3, 3))
    if known.any():
        matrices = Rotation.from_quat(np.roll(quaternions[known], -1, axis=1)).as_matrix()
        directions[known] = matrices.swapaxes(1, 2)[:, [1, 0, 2]]
    return directions


def _encoding(protocol: Protocol, heads: np.ndarray) -> Encoding | None:
    """None for a Pulseq sequence, unless the scanner was set up to reconstruct just these readouts."""
    number = protocol.number
    base, oversampling = number("sKSpace.lBaseResolution"), protocol.parameter("Dicom", "flReadoutOSFactor") or 2.0
    sequence = protocol.settings.get("tSequenceFileName", "").lower()
    if "pulseq" in sequence:
        counters = heads["counters"]
        found = int(heads["n_samples"].max()), int(counters["Lin"].max()) + 1, int(counters["Par"].max()) + 1
        described = round(base * oversampling), number("sKSpace.lPhaseEncodingLines"), 1
        if found != described or found[1] != protocol.parameter("Config", "NLinMeas"):
            return None
    elif number("sKSpace.ucTrajectory", 1) != 1:
        raise InputError(
            "a non-Cartesian scan, which cannot be reconstructed here; denoise the scanner's images instead"
        )
    elif number("sFastImaging.lEPIFactor", 1) > 1 and (_flag(heads, "reflected").any() or "\\ep" in sequence):
        # The factor alone does not tell: other sequences' protocols may carry a leftover one.
        raise InputError(EPI)
    if number("sSliceAcceleration.lMultiBandFactor", 1) > 1:
        raise InputError("a simultaneous multi-slice scan, whose slices overlap; denoise the scanner's images instead")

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
