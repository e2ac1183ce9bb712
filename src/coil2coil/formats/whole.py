"""Formats whose library reads and writes a whole image at once."""

import gzip
import hashlib
import re
import shutil
import tempfile
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from coil2coil.errors import InputError, parsing
from coil2coil.formats import arrays, names
from coil2coil.formats.volume_file import Append, Form, VolumeFile, rounded
from coil2coil.series.limits import check_size
from coil2coil.series.series import Series

DAMAGED = "the file is truncated or damaged, or not what its name says; copy or convert it again"
SEARCHED = 2**16
"""Bytes at each end of a file in which its mark may stand."""


class WholeFile(VolumeFile):
    dtype: np.dtype
    is_oriented = False

    def __init__(self, path: Path) -> None:
        self.path = path
        with parsing(DAMAGED):
            self.read_header()
        if not 2 <= len(self.shape) <= 4:
            raise InputError("not a 2D, 3D or 4D image")
        check_size(self.shape)
        self.is_ours = bool(stored_mark(path))

    @abstractmethod
    def read_header(self) -> None: ...

    @abstractmethod
    def load(self) -> np.ndarray:
        """The real values, as (x, y[, z[, n_volumes]])."""

    @abstractmethod
    def save(self, path: Path, array: np.ndarray, form: Form) -> None: ...

    def stored(self, array: np.ndarray, form: Form) -> np.ndarray:
        return rounded(array, self.dtype) if form.keep_dtype else array

    def content(self) -> str:
        with parsing(DAMAGED), self.path.open("rb") as stream:
            if stream.peek(2).startswith(names.GZIP):  # its sum is checked only at the end
                hashlib.file_digest(gzip.GzipFile(fileobj=stream), "sha256")
            return hashlib.sha256(self.load().tobytes("F") + np.asarray(self.affine, float).tobytes()).hexdigest()

    @contextmanager
    def open(self) -> Iterator[Series]:
        with parsing(DAMAGED):
            array = self.load()
        if self.affine is None:
            yield arrays.to_series(array, None)
        else:
            yield replace(
                arrays.to_series(array, self.affine[:3, :3]), origin=self.affine[:3, 3], is_oriented=self.is_oriented
            )

    @contextmanager
    def writer(self, path: Path, streams: Sequence[BinaryIO], form: Form) -> Iterator[Append]:
        volumes: list[np.ndarray] = []
        yield volumes.append
        array = np.stack(volumes).T.reshape(self.shape[:3] if form.is_map else self.shape)
        with tempfile.TemporaryDirectory() as folder:  # these libraries write only to a name
            self.save(scratch := Path(folder, path.name), array, form)
            for part, stream in zip(names.parts(scratch), streams, strict=True):
                with part.open("rb") as written:
                    shutil.copyfileobj(written, stream)


def stored_mark(path: Path) -> str:
    with path.open("rb") as stream:
        start = stream.read(SEARCHED)
        stream.seek(max(0, path.stat().st_size - SEARCHED))
        found = re.search(rb"coil2coil [\w.]+ \w{8} \w{20}", start + stream.read())
    return found[0].decode() if found else ""
