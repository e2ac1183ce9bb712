"""MRtrix's .mif and .mif.gz. The header is kept line for line, with its gradient table and its history.

The header is `key: value` lines between "mrtrix image" and "END". Its `layout` ranks the axes from the fastest on the
disk to the slowest, and a minus sign says that an axis is stored backwards. Its `transform` takes millimetres along
the axes to RAS millimetres.

Reference: "Images and other data" in the MRtrix3 documentation.
"""

import re
from collections.abc import Sequence
from math import ceil, prod
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from coil2coil.errors import InputError
from coil2coil.formats import file_types
from coil2coil.formats.volumes import compression, nifti
from coil2coil.formats.volumes.in_memory_file import DAMAGED, WrittenInKind
from coil2coil.formats.volumes.volume_file import WriteOptions, to_stored
from coil2coil.series.kinds import Finding, Kind
from coil2coil.series.limits import check_size

MAGIC = b"mrtrix image"
MARK_KEY = "coil2coil"
MAX_HEADER_BYTES = 2**24
ALIGNMENT = 16  # bytes; MRtrix maps the voxels into memory
PER_VOLUME_KEYS = ("dw_scheme", "pe_scheme")
MAP_COMMANDS = re.compile(r"\b(dwi2(adc|fod|tensor)|tensor2metric|sh2(peaks|power)|fixel2voxel|tckmap|5ttgen)\b")
"""The MRtrix commands whose outputs are maps or model coefficients."""


class Field(NamedTuple):
    key: str
    value: str


class Header:
    """A parsed header, with its fields in their order. A key may come many times, once for each row of a table."""

    def __init__(self, path: Path) -> None:
        self.fields: list[Field] = []
        with compression.open_inflated(path) as stream:
            if not stream.readline(len(MAGIC) + 8).startswith(MAGIC):
                raise InputError(DAMAGED)
            while (line := stream.readline(MAX_HEADER_BYTES)).strip() != b"END":
                if not line or stream.tell() > MAX_HEADER_BYTES:
                    raise InputError(DAMAGED)
                key, colon, value = line.decode("utf-8", "surrogateescape").partition(":")
                if colon and not key.lstrip().startswith("#"):
                    self.fields.append(Field(key.strip(), value.strip()))
        self.shape = tuple(map(int, self.items("dim")))
        self.layout = self.items("layout")
        self.dtype = _dtype(self.items("datatype")[0])
        file, *others = self.values("file")
        if others or file.split()[0] != ".":
            raise InputError("its voxels lie in other files; join them with MRtrix's mrconvert")
        self.offset = int(file.partition("#")[0].split()[1])
        if len(self.layout) != len(self.shape):
            raise InputError(DAMAGED)
        check_size(self.shape)

    def values(self, key: str) -> list[str]:
        """Return the value of each line with this key."""
        return [field.value for field in self.fields if field.key.lower() == key]

    def items(self, key: str) -> list[str]:
        """Return the comma-separated items of all the lines with this key, without their comments."""
        return [item.strip() for value in self.values(key) for item in value.partition("#")[0].split(",")]

    @property
    def n_bytes(self) -> int:
        """The size of the voxel data. A mask has eight voxels to a byte."""
        return ceil(prod(self.shape) / 8) if self.dtype == bool else prod(self.shape) * self.dtype.itemsize


class File(WrittenInKind):
    """A .mif or .mif.gz file. Its output keeps the layout of the axes on the disk."""

    def read_header(self) -> None:
        self._header = header = Header(self.path)
        self.shape, self.is_complex = header.shape, header.dtype.kind == "c"
        self.is_ours, self.has_position = bool(header.values(MARK_KEY)), bool(header.values("transform"))
        self._intercept, self._slope = map(float, header.items("scaling") or (0, 1))
        sizes = np.array([*header.items("vox"), 1, 1][:3], float)
        self.affine = np.eye(4)
        if self.has_position:
            self.affine[:3] = np.array(header.items("transform")[:12], float).reshape(3, 4)
        self.affine[:3, :3] *= np.where(np.isfinite(sizes), sizes, 1)
        if header.dtype == bool:
            self.skip_reason = Kind.LABELS
        elif any(map(MAP_COMMANDS.search, _programs(header))):
            self.skipped_volumes = dict.fromkeys(
                range(prod(self.shape[3:])), str(Finding(Kind.MAP, "its command history"))
            )

    def load(self) -> np.ndarray:
        header = self._header
        with compression.open_inflated(self.path) as stream:
            stream.seek(header.offset)
            content = stream.read(header.n_bytes)
            if len(content) < header.n_bytes:
                raise InputError(DAMAGED)
            if len(stream.read(nifti.MAX_PADDING_BYTES + 1)) > nifti.MAX_PADDING_BYTES:
                raise InputError(nifti.TOO_LONG)
        if header.dtype == bool:
            stored = np.unpackbits(np.frombuffer(content, np.uint8), count=prod(self.shape))
        else:
            stored = np.frombuffer(content, header.dtype)
        order, backwards = _storage_order(header.layout)
        as_on_disk = stored.reshape([self.shape[axis] for axis in order])
        array = np.flip(as_on_disk.transpose(np.argsort(order)), backwards)
        return array if (self._slope, self._intercept) == (1, 0) else array * self._slope + self._intercept

    def save(self, path: Path, streams: Sequence[BinaryIO], array: np.ndarray, form: WriteOptions) -> None:
        header = self._header
        order, backwards = _storage_order(header.layout[: array.ndim])
        ranks = array.ndim - 1 - np.argsort(order)
        changes = {
            "dim": ",".join(map(str, array.shape)),
            "vox": ",".join(header.items("vox")[: array.ndim]),
            "layout": ",".join(f"{'-' if axis in backwards else '+'}{rank}" for axis, rank in enumerate(ranks)),
        }
        dropped = {"file", MARK_KEY, *(PER_VOLUME_KEYS if array.ndim < len(self.shape) else ())}
        if form.keep_dtype:
            dtype, scaling = header.dtype, (self._slope, self._intercept)
        else:
            dtype, scaling = array.dtype.newbyteorder("<"), (1, 0)
            changes["datatype"] = "CFloat32LE" if dtype.kind == "c" else "Float32LE"
            dropped.add("scaling")
        fields = [
            Field(key, changes.get(key.lower(), value)) for key, value in header.fields if key.lower() not in dropped
        ]
        with compression.deflating(streams[0], file_types.is_gzip_name(path)) as stream:
            stream.write(_encoded([*fields, Field(MARK_KEY, form.mark)]))
            for part in np.flip(array, backwards).transpose(order):
                stream.write(to_stored(part, dtype, *scaling).tobytes())


def _encoded(fields: Sequence[Field]) -> bytes:
    """Encode a header, padded to the data offset that its own last field states."""
    text = MAGIC + "".join(f"\n{key}: {value}" for key, value in fields).encode("utf-8", "surrogateescape")
    longest_end = len(b"\nfile: . %d\nEND\n" % (2 * MAX_HEADER_BYTES))
    offset = ceil((len(text) + longest_end) / ALIGNMENT) * ALIGNMENT
    return (text + b"\nfile: . %d\nEND\n" % offset).ljust(offset, b"\0")


def _storage_order(layout: Sequence[str]) -> tuple[list[int], tuple[int, ...]]:
    """Parse a layout into the axes from the slowest on the disk to the fastest, and those stored backwards."""
    order = sorted(range(len(layout)), key=lambda axis: -abs(int(layout[axis])))
    return order, tuple(axis for axis, rank in enumerate(layout) if rank.startswith("-"))


def _dtype(name: str) -> np.dtype:
    """Convert MRtrix's name for a type, such as UInt16LE. That of a complex type counts the bits of one component."""
    if name.lower() == "bit":
        return np.dtype(bool)
    match = re.fullmatch(r"(u?int|c?float)(\d+)(le|be)?", name.lower())
    if not match:
        raise InputError(DAMAGED)
    type_name, n_bits, endianness = match.groups()
    kind = type_name[0]  # u, i, c or f, as NumPy has them
    n_components = 2 if kind == "c" else 1
    byte_order = ">" if endianness == "be" else "<"
    return np.dtype(f"{byte_order}{kind}{n_components * (int(n_bits) // 8)}")


def _programs(header: Header) -> list[str]:
    """Return the name of each command in the history, without its folder and its arguments."""
    return [re.split(r"[/\\]", line.partition(" ")[0])[-1] for line in header.values("command_history")]
