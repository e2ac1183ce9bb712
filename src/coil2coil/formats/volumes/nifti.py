"""NIfTI-1 and -2, read and written one volume at a time with the source's own header."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal import igzip
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError

from coil2coil.errors import InputError, parsing
from coil2coil.formats.file_types import is_gzip_name
from coil2coil.formats.volumes.compression import deflating, open_inflated
from coil2coil.formats.volumes.volume_file import AppendVolume, VolumeFile, WriteOptions, to_stored
from coil2coil.series.kinds import Kind
from coil2coil.series.limits import check_size
from coil2coil.series.series import Series, Volume

MARK = b"coil2coil "
TRUNCATED = "the NIfTI file is truncated or damaged; copy or convert it again"
TOO_LONG = "the file holds more than its header describes, so it is damaged; convert it again"
MAX_HEADER_BYTES = 2**28
MAX_PADDING_BYTES = 1024
"""So many zeros may follow the voxels. Anything more means that the header does not describe them."""
MAX_DEFLATE_RATIO = 1032
"""The most that gzip can compress by, so a header that claims more voxels than that allows is damaged."""

# From the format's definition in nifti1.h and nifti2.h.
NIFTI1_MAGIC_BYTES, NIFTI2_MAGIC_BYTES = slice(344, 347), slice(4, 7)
MAX_DIMENSIONS = 7
MAX_DESCRIPTION_BYTES = 79  # `descrip` has 80, and ends in a NUL
IMAGE_INTENTS = {0, 2001}  # none, time series
MRS_EXTENSION = 44  # the extension code of NIfTI-MRS
SPATIAL_UNIT_BITS = 0b111  # of `xyzt_units`
MILLIMETRES_PER_UNIT = {1: 1000.0, 3: 0.001}  # metres, micrometres; any other code is taken for millimetres


def read_header(path: Path) -> Nifti1Header:
    """Read the header exactly as it is stored, with its extensions, after checking its sizes against the limits."""
    with open_inflated(path) as stream, _reporting_damage():
        start = stream.read(Nifti2Header.sizeof_hdr)
        kind = Nifti2Header if start[NIFTI2_MAGIC_BYTES] == b"n+2" else Nifti1Header
        if kind is Nifti1Header and start[NIFTI1_MAGIC_BYTES] != b"n+1":
            raise InputError("not a NIfTI image, or one cut off within its header; copy or convert it again")
        header = kind(start[: kind.sizeof_hdr], check=False)
        if not 2 <= header["dim"][0] <= MAX_DIMENSIONS:
            raise InputError("not a 2D, 3D or 4D image")
        check_size(volume_shape(header))
        room = path.stat().st_size * (MAX_DEFLATE_RATIO if isinstance(stream, igzip.IGzipFile) else 1)
        if min(header.get_data_shape()) < 1 or _data_offset(header) > MAX_HEADER_BYTES or _data_end(header) > room:
            raise InputError(TRUNCATED)
        stream.seek(0)
        return kind.from_fileobj(BytesIO(stream.read(_data_offset(header))), check=False)


def volume_shape(header: Nifti1Header) -> tuple[int, ...]:
    """Return the (x, y, z) of one volume. A 2D image has one slice."""
    return (*header.get_data_shape(), 1)[:3]


def n_volumes(header: Nifti1Header) -> int:
    return prod(header.get_data_shape()[3:])


def affine(header: Nifti1Header, given: np.ndarray | None = None) -> np.ndarray | None:
    """Return the (4, 4) affine from voxels to RAS millimetres: the sform, or else the qform, or else the voxel sizes.

    Returns None if the header's values make no affine.

    Args:
        given: An affine in the header's units, to convert in place of the header's own.
    """
    if given is None:
        header = header.copy()
        qfac = -1 if header["pixdim"][0] < 0 else 1  # nibabel refuses other values, and negative voxel sizes
        header["pixdim"] = [qfac, *np.abs(header["pixdim"][1:])]
        try:
            given = header.get_best_affine()
        except (HeaderDataError, ValueError):
            return None
    scale = MILLIMETRES_PER_UNIT.get(int(header["xyzt_units"]) & SPATIAL_UNIT_BITS, 1.0)
    return np.asarray(given) * np.array([[scale], [scale], [scale], [1]])


def voxel_steps(header: Nifti1Header, given: np.ndarray | None = None) -> np.ndarray | None:
    """Return the (3, 3) linear part of `affine`."""
    found = affine(header, given)
    return None if found is None else found[:3, :3]


def origin(header: Nifti1Header) -> np.ndarray | None:
    """Return the position of the first voxel in RAS millimetres, or None if the header states none."""
    found = affine(header) if is_oriented(header) else None
    return None if found is None else found[:3, 3]


def is_oriented(header: Nifti1Header) -> bool:
    """Whether the header states a position and directions, and not only voxel sizes."""
    return bool(header["sform_code"] or header["qform_code"])


@contextmanager
def open_series(path: Path, header: Nifti1Header) -> Iterator[Series]:
    """Open a file as a series of its real values, scl_slope · stored + scl_inter."""
    with open_inflated(path) as stream:
        yield _series(stream, header)


def _series(stream: BinaryIO, header: Nifti1Header) -> Series:
    """Make a series that reads its volumes from an open stream, a slice at a time to bound the memory."""
    stored = header.get_data_dtype()
    shape = volume_shape(header)[::-1]

    def read(index: int) -> np.ndarray:
        volume: np.ndarray = np.empty(shape, _real_type(header))
        with _reporting_damage(), np.errstate(over="raise", invalid="ignore"):
            slope, intercept = header.get_slope_inter()
            stream.seek(_data_offset(header) + index * volume.size * stored.itemsize)
            for plane in volume:
                values = np.frombuffer(stream.read(plane.size * stored.itemsize), stored).reshape(plane.shape)
                plane[:] = values if slope is None else values * np.float64(slope) + intercept
        return volume

    return Series(
        shape=shape,
        volumes=[Volume()] * n_volumes(header),
        read=read,
        steps=voxel_steps(header),
        is_complex=stored.kind == "c",
        origin=origin(header),
        is_oriented=is_oriented(header),
    )


class File(VolumeFile):
    """A .nii or .nii.gz file, of which only one volume is in memory at a time."""

    def __init__(self, path: Path) -> None:
        self.path, self.header = path, read_header(path)
        self.shape, self.affine = self.header.get_data_shape(), affine(self.header)
        self.is_complex = self.header.get_data_dtype().kind == "c"
        self.is_ours, self.skip_reason = is_ours(self.header), skip_reason(self.header)

    def content_hash(self) -> str:
        """Hash the stored header. Reading on from the last volume to the end makes gzip verify its checksum."""
        with _reporting_damage():
            self._stream.seek(_data_end(self.header))
            extra = self._stream.read(MAX_PADDING_BYTES + 1)
        if len(extra) > MAX_PADDING_BYTES or any(extra):
            raise InputError(TOO_LONG)
        with open_inflated(self.path) as stream, _reporting_damage():
            return hashlib.sha256(stream.read(_data_offset(self.header))).hexdigest()

    @contextmanager
    def open(self) -> Iterator[Series]:
        with open_inflated(self.path) as self._stream:
            yield _series(self._stream, self.header)

    def writer(
        self, path: Path, streams: Sequence[BinaryIO], form: WriteOptions
    ) -> AbstractContextManager[AppendVolume]:
        return volume_writer(streams[0], derived_header(self.header, form), gzip=is_gzip_name(path))


def skip_reason(header: Nifti1Header) -> str | None:
    """Return the reason to skip a file whose header says that it holds colours, spectra, statistics or labels."""
    if header.get_data_dtype().names:
        return Kind.COLOUR
    if header["intent_name"].item().startswith(b"mrs_v") or MRS_EXTENSION in header.extensions.get_codes():
        return Kind.SPECTRUM
    intent = int(header["intent_code"])
    return None if intent in IMAGE_INTENTS else f"a map, label or vector image (NIfTI intent code {intent})"


def derived_header(source: Nifti1Header, form: WriteOptions) -> Nifti1Header:
    """Copy a header for an output. Its geometry and extensions stay, and `descrip` begins with the mark."""
    header = type(source)(source.binaryblock, source.endianness, check=False, extensions=source.extensions)
    if not form.keep_dtype:
        header.set_data_dtype(np.float32 if form.is_map else _real_type(source))
        header.set_slope_inter(1, 0)
    if form.is_map:
        header["dim"][0], header["dim"][4:] = min(3, header["dim"][0]), 1
    if not form.is_image:
        header["cal_min"] = header["cal_max"] = 0
    header["vox_offset"] = 0  # worked out on writing
    header["descrip"] = marked_description(source, form.mark)
    return header


def marked_description(source: Any, mark: str) -> bytes:
    """Put a mark before the `descrip` of a NIfTI or Analyze header, and cut the whole at a character's end to fit."""
    original = source["descrip"].item().partition(b"\0")[0]
    description = b"; ".join(filter(None, [mark.encode(), original]))
    return description[:MAX_DESCRIPTION_BYTES].decode(errors="ignore").encode()


def is_ours(header: Nifti1Header) -> bool:
    """Whether the header's `descrip` says that coil2coil wrote the file."""
    return bool(header["descrip"].item().startswith(MARK))


@contextmanager
def volume_writer(stream: BinaryIO, header: Nifti1Header, *, gzip: bool) -> Iterator[AppendVolume]:
    """Write a header, and give a function that appends one volume of real values, (n_slices, rows, columns)."""
    start = BytesIO()
    header.write_to(start)
    slope, intercept = header.get_slope_inter()

    def append(volume: np.ndarray) -> None:
        for plane in volume:
            output.write(to_stored(plane, header.get_data_dtype(), slope or 1, intercept or 0).tobytes())

    with deflating(stream, gzip) as output:
        output.write(start.getvalue().ljust(header.get_data_offset(), b"\0"))
        yield append


@contextmanager
def _reporting_damage() -> Iterator[None]:
    """Report a parser's error as a damaged file, and an overflow as values that are too large."""
    with parsing(TRUNCATED):
        try:
            yield
        except FloatingPointError:
            raise InputError("its values are too large for float32; rescale the image") from None


def _real_type(header: Nifti1Header) -> type:
    return np.complex64 if header.get_data_dtype().kind == "c" else np.float32


def _data_offset(header: Nifti1Header) -> int:
    """Return the byte at which the voxels begin. Some writers leave `vox_offset` at zero."""
    return max(header.get_data_offset(), header.single_vox_offset)


def _data_end(header: Nifti1Header) -> int:
    """Return the byte at which the voxels end."""
    return _data_offset(header) + prod(header.get_data_shape()) * header.get_data_dtype().itemsize
