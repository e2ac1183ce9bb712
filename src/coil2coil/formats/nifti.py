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
from coil2coil.formats.compression import deflating, open_inflated
from coil2coil.formats.names import is_gzip_name
from coil2coil.formats.volume_file import Append, Form, VolumeFile, rounded
from coil2coil.series.kinds import Kind
from coil2coil.series.limits import check_size
from coil2coil.series.series import Series, Volume

MARK = b"coil2coil "
TRUNCATED = "the NIfTI file is truncated or damaged; copy or convert it again"
TOO_LONG = "the file holds more than its header describes, so it is damaged; convert it again"
MAX_HEADER_BYTES = 2**28
MAX_PADDING = 1024  # zeros after the data
IMAGE_INTENTS = {0, 2001}  # none, time series
MRS_EXTENSION = 44
MAX_DEFLATE_RATIO = 1032
MILLIMETRES = {1: 1000.0, 3: 0.001}  # per metre and per micron, by NIfTI's unit code


def read_header(path: Path) -> Nifti1Header:
    """The header exactly as stored, with its extensions, once its claims are known to be within the limits."""
    with open_inflated(path) as stream, _damage():
        start = stream.read(Nifti2Header.sizeof_hdr)
        kind = Nifti2Header if start[4:7] == b"n+2" else Nifti1Header
        if kind is Nifti1Header and start[344:347] != b"n+1":
            raise InputError("not a NIfTI image, or one cut off within its header; copy or convert it again")
        header = kind(start[: kind.sizeof_hdr], check=False)
        if not 2 <= header["dim"][0] <= 7:
            raise InputError("not a 2D, 3D or 4D image")
        check_size(volume_shape(header))
        room = path.stat().st_size * (MAX_DEFLATE_RATIO if isinstance(stream, igzip.IGzipFile) else 1)
        if min(header.get_data_shape()) < 1 or _offset(header) > MAX_HEADER_BYTES or _n_bytes(header) > room:
            raise InputError(TRUNCATED)
        stream.seek(0)
        return kind.from_fileobj(BytesIO(stream.read(_offset(header))), check=False)


def volume_shape(header: Nifti1Header) -> tuple[int, ...]:
    return (*header.get_data_shape(), 1)[:3]


def n_volumes(header: Nifti1Header) -> int:
    return prod(header.get_data_shape()[3:])


def affine(header: Nifti1Header, given: np.ndarray | None = None) -> np.ndarray | None:
    """From voxels to RAS millimetres; None where the header does not say. `given` is in the header's units."""
    if given is None:
        header = header.copy()
        header["pixdim"] = [-1 if header["pixdim"][0] < 0 else 1, *np.abs(header["pixdim"][1:])]
        try:
            given = header.get_best_affine()
        except (HeaderDataError, ValueError):
            return None
    return np.asarray(given) * np.reshape([*[MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)] * 3, 1], (4, 1))


def voxel_steps(header: Nifti1Header, given: np.ndarray | None = None) -> np.ndarray | None:
    found = affine(header, given)
    return None if found is None else found[:3, :3]


def origin(header: Nifti1Header) -> np.ndarray | None:
    found = affine(header) if is_oriented(header) else None
    return None if found is None else found[:3, 3]


def is_oriented(header: Nifti1Header) -> bool:
    return bool(header["sform_code"] or header["qform_code"])


@contextmanager
def open_series(path: Path, header: Nifti1Header) -> Iterator[Series]:
    """The file's real values."""
    with open_inflated(path) as stream:
        yield _series(stream, header)


def _series(stream: BinaryIO, header: Nifti1Header) -> Series:
    stored, shape, count = header.get_data_dtype(), volume_shape(header)[::-1], n_volumes(header)

    def read(index: int) -> np.ndarray:
        volume: np.ndarray = np.empty(shape, _real_type(header))
        with _damage(), np.errstate(over="raise", invalid="ignore"):
            slope, intercept = header.get_slope_inter()
            stream.seek(_offset(header) + index * volume.size * stored.itemsize)
            for plane in volume:
                values = np.frombuffer(stream.read(plane.size * stored.itemsize), stored).reshape(plane.shape)
                plane[:] = values if slope is None else values * np.float64(slope) + intercept
        return volume

    is_complex = stored.kind == "c"
    return Series(shape, [Volume()] * count, read, voxel_steps(header), is_complex, origin(header), is_oriented(header))


class File(VolumeFile):
    def __init__(self, path: Path) -> None:
        self.path, self.header = path, read_header(path)
        self.shape, self.affine = self.header.get_data_shape(), affine(self.header)
        self.is_complex = self.header.get_data_dtype().kind == "c"
        self.is_ours, self.objection = is_ours(self.header), objection(self.header)

    def content(self) -> str:
        """Of the header as it is stored. Going on from the last volume to the file's end has gzip check its sum."""
        with _damage():
            self._stream.seek(_n_bytes(self.header))
            extra = self._stream.read(MAX_PADDING + 1)
        if len(extra) > MAX_PADDING or any(extra):
            raise InputError(TOO_LONG)
        with open_inflated(self.path) as stream, _damage():
            return hashlib.sha256(stream.read(_offset(self.header))).hexdigest()

    @contextmanager
    def open(self) -> Iterator[Series]:
        with open_inflated(self.path) as self._stream:
            yield _series(self._stream, self.header)

    def writer(self, path: Path, streams: Sequence[BinaryIO], form: Form) -> AbstractContextManager[Append]:
        return volume_writer(streams[0], derived_header(self.header, form), gzip=is_gzip_name(path))


def objection(header: Nifti1Header) -> str | None:
    if header.get_data_dtype().names:
        return Kind.COLOUR
    if header["intent_name"].item().startswith(b"mrs_v") or MRS_EXTENSION in header.extensions.get_codes():
        return Kind.SPECTRUM
    intent = int(header["intent_code"])
    return None if intent in IMAGE_INTENTS else f"a map, label or vector image (NIfTI intent code {intent})"


def derived_header(source: Nifti1Header, form: Form) -> Nifti1Header:
    """`source` for an output, marked as ours at the start of `descrip`."""
    header = type(source)(source.binaryblock, source.endianness, check=False, extensions=source.extensions)
    if not form.keep_dtype:
        header.set_data_dtype(np.float32 if form.is_map else _real_type(source))
        header.set_slope_inter(1, 0)
    if form.is_map:
        header["dim"][0], header["dim"][4:] = min(3, header["dim"][0]), 1
    if not form.is_image:
        header["cal_min"] = header["cal_max"] = 0
    header["vox_offset"] = 0  # worked out on writing
    header["descrip"] = described(source, form.mark)
    return header


def described(source: Any, mark: str) -> bytes:
    description = b"; ".join(filter(None, [mark.encode(), source["descrip"].item().split(b"\0")[0]]))
    return description[:79].decode(errors="ignore").encode()


def is_ours(header: Nifti1Header) -> bool:
    return bool(header["descrip"].item().startswith(MARK))


@contextmanager
def volume_writer(stream: BinaryIO, header: Nifti1Header, *, gzip: bool) -> Iterator[Append]:
    """Gives a function that appends one volume, (n_slices, rows, columns)."""
    start = BytesIO()
    header.write_to(start)
    slope, intercept = header.get_slope_inter()

    def append(volume: np.ndarray) -> None:
        for plane in volume:
            packer.write(rounded(plane, header.get_data_dtype(), slope or 1, intercept or 0).tobytes())

    with deflating(stream, gzip) as packer:
        packer.write(start.getvalue().ljust(header.get_data_offset(), b"\0"))
        yield append


@contextmanager
def _damage() -> Iterator[None]:
    with parsing(TRUNCATED):
        try:
            yield
        except FloatingPointError:
            raise InputError("its values are too large for float32; rescale the image") from None


def _real_type(header: Nifti1Header) -> type:
    return np.complex64 if header.get_data_dtype().kind == "c" else np.float32


def _offset(header: Nifti1Header) -> int:
    return max(header.get_data_offset(), header.single_vox_offset)


def _n_bytes(header: Nifti1Header) -> int:
    return _offset(header) + prod(header.get_data_shape()) * header.get_data_dtype().itemsize
