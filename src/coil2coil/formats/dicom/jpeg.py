"""Decoding JPEG, JPEG-LS and JPEG 2000 pixel data with GDCM, in a child process.

GDCM crashes on some damaged streams, and on others returns wrong pixels with only a line on standard error. The child
process contains the first and detects the second. It is this file, run as a script, and imports nothing of coil2coil's.
Each request is a DICOM file and each answer a NumPy file, preceded by its length.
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

CORRUPTION_WARNING = re.compile(rb"Corrupt JPEG data: (?!\d extraneous)|[Pp]remature end")
"""What libjpeg prints for a damaged stream. Fewer than ten extraneous bytes are only padding."""
PIXEL_GROUPS = (0x0028, 0x7FE0)
"""The groups of the attributes that describe the pixels, and of the pixel data."""
PREAMBLE_BYTES = 128
LENGTH_BYTES = 8
STDOUT, STDERR = 1, 2

_decoder_lock = threading.Lock()


def decode(dataset: Dataset) -> np.ndarray:
    """Return an object's stored values, shaped as pydicom shapes them. Raises EOFError if they cannot be decoded."""
    request = _pixel_file(dataset)
    answer = b""
    with _decoder_lock:
        if _decoder(os.getpid()).poll() is not None:
            _stop_decoder()
        try:
            decoder = _decoder(os.getpid())
            _send(decoder.stdin, request)
            answer = _receive(decoder.stdout)
        finally:
            if not answer:  # it may have crashed, or would give this answer to the next caller
                _stop_decoder()
    return np.load(BytesIO(answer))


def _pixel_file(dataset: Dataset) -> BytesIO:
    """Write a DICOM file that holds only what is needed to decode the pixels."""
    pixels = Dataset()
    pixels.update({tag: element for tag, element in dataset.items() if tag.group in PIXEL_GROUPS})
    pixels.set_original_encoding(False, True, "iso8859")
    pixels.preamble = bytes(PREAMBLE_BYTES)
    pixels.file_meta = FileMetaDataset()
    pixels.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    file = BytesIO()
    dcmwrite(file, pixels)
    return file


def _send(pipe: Any, file: BytesIO) -> None:
    content = file.getbuffer()
    pipe.write(content.nbytes.to_bytes(LENGTH_BYTES))
    pipe.write(content)
    pipe.flush()


def _receive(pipe: Any) -> bytes:
    """Read one message. It is empty if the other process has ended."""
    length = int.from_bytes(pipe.read(LENGTH_BYTES))
    return pipe.read(length)


@cache
def _decoder(parent_pid: int) -> Any:
    """Start the child process once. The parent's ID is the cache's key, so that a forked process starts its own."""
    command = [sys.executable, "-P", "-W", "ignore", __file__]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


@atexit.register
def _stop_decoder() -> None:
    if _decoder.cache_info().currsize:
        with _decoder(os.getpid()) as decoder:
            decoder.kill()
        _decoder.cache_clear()


def _answer_requests() -> None:
    """Run the child process. It captures what GDCM prints, and ends without an answer if that reports corruption."""
    with os.fdopen(os.dup(STDOUT), "wb") as answers, tempfile.TemporaryFile(buffering=0) as printed:
        for descriptor in (STDOUT, STDERR):
            os.dup2(printed.fileno(), descriptor)
        while request := _receive(sys.stdin.buffer):
            dataset = dcmread(BytesIO(request))
            printed.seek(0)
            printed.truncate()
            stored = pixel_array(dataset, decoding_plugin="gdcm")
            printed.seek(0)
            if CORRUPTION_WARNING.search(printed.read()):
                return
            answer = BytesIO()
            np.save(answer, stored)
            _send(answers, answer)


if __name__ == "__main__":
    _answer_requests()
