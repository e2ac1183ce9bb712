"""Decoding the JPEG family in a second process.

GDCM crashes on some damaged streams, and on others returns wrong pixels with only a line on standard error. Run as a
script, this file is that process: it reads a length and a DICOM object, and answers with a length and its pixels.
"""

import atexit
import os
import re
import subprocess
import sys
import tempfile
import threading
from functools import cache
from io import BytesIO
from typing import Any

import numpy as np
from pydicom import Dataset, dcmread, dcmwrite
from pydicom.dataset import FileMetaDataset
from pydicom.pixels import pixel_array

CORRUPT = re.compile(rb"Corrupt JPEG data: (?!\d extraneous)|[Pp]remature end")  # a few spare bytes are only padding
PIXEL_GROUPS = (0x0028, 0x7FE0)

_turn = threading.Lock()


def decode(dataset: Dataset) -> np.ndarray:
    """All of the stored values, flat. Empty if they cannot be decoded."""
    pixels, request, answer = Dataset(), BytesIO(), b""
    pixels.update({tag: element for tag, element in dataset.items() if tag.group in PIXEL_GROUPS})
    pixels.set_original_encoding(False, True, "iso8859")
    pixels.file_meta, pixels.preamble = FileMetaDataset(), bytes(128)
    pixels.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    dcmwrite(request, pixels)
    with _turn:
        if _worker(os.getpid()).poll() is not None:
            _stop()
        try:
            worker = _worker(os.getpid())
            _send(worker.stdin, request.getbuffer())
            answer = _receive(worker.stdout)
        finally:
            if not answer:  # it may have crashed, or still owe this answer to the next caller
                _stop()
    return np.frombuffer(answer, stored_type(dataset))


def stored_type(dataset: Dataset) -> str:
    return f"<{'i' if dataset.PixelRepresentation else 'u'}{dataset.BitsAllocated // 8}"


def _send(stream: Any, content: memoryview) -> None:
    stream.write(content.nbytes.to_bytes(8))
    stream.write(content)
    stream.flush()


def _receive(stream: Any) -> bytes:
    return stream.read(int.from_bytes(stream.read(8)))


@cache
def _worker(parent: int) -> Any:
    """A forked process starts its own."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([sys.executable, "-P", "-W", "ignore", __file__], **pipes)


@atexit.register
def _stop() -> None:
    if _worker.cache_info().currsize:
        with _worker(os.getpid()) as worker:
            worker.kill()
        _worker.cache_clear()


def _serve() -> None:
    with os.fdopen(os.dup(1), "wb") as answers, tempfile.TemporaryFile(buffering=0) as complaints:
        for descriptor in (1, 2):
            os.dup2(complaints.fileno(), descriptor)
        while request := _receive(sys.stdin.buffer):
            dataset = dcmread(BytesIO(request))
            complaints.truncate(complaints.seek(0))
            stored = pixel_array(dataset, decoding_plugin="gdcm").astype(stored_type(dataset), copy=False)
            complaints.seek(0)
            if CORRUPT.search(complaints.read()):
                return
            _send(answers, stored.ravel().data)


if __name__ == "__main__":
    _serve()
