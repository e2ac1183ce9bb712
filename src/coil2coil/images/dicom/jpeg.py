"""Decoding the JPEG family in a second process.

GDCM crashes on some damaged streams, and on others returns wrong pixels with only a line on standard error. Run as a
script, this file is that process: it reads one path per line and answers with a length and that many bytes.
"""

import atexit
import json
import os
import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import dcmread
from pydicom.pixels import pixel_array

CORRUPT = re.compile(rb"Corrupt JPEG data: (?!\d extraneous)|[Pp]remature end")  # a few spare bytes are only padding


def decode(path: Path, dtype: str) -> np.ndarray:
    """All of a file's stored values, flat. Empty if they cannot be decoded."""
    if _worker().poll() is not None:
        _stop()
    worker = _worker()
    worker.stdin.write(json.dumps([str(path.absolute()), dtype]).encode() + b"\n")
    worker.stdin.flush()
    length = int.from_bytes(worker.stdout.read(8))
    if not length:
        _stop()  # it may have crashed, or be about to
        return np.empty(0, dtype)
    return np.frombuffer(worker.stdout.read(length), dtype)


@cache
def _worker() -> Any:
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([sys.executable, "-P", "-W", "ignore", __file__], **pipes)


@atexit.register
def _stop() -> None:
    if _worker.cache_info().currsize:
        with _worker() as worker:
            worker.kill()
        _worker.cache_clear()


def _serve() -> None:
    with os.fdopen(os.dup(1), "wb") as answers, tempfile.TemporaryFile(buffering=0) as complaints:
        for descriptor in (1, 2):
            os.dup2(complaints.fileno(), descriptor)
        for line in sys.stdin.buffer:
            path, dtype = json.loads(line)
            complaints.truncate(complaints.seek(0))
            stored = pixel_array(dcmread(path, force=True), decoding_plugin="gdcm").astype(dtype, copy=False)
            complaints.seek(0)
            if CORRUPT.search(complaints.read()):
                return
            answers.write(stored.nbytes.to_bytes(8))
            answers.write(stored.ravel().data)
            answers.flush()


if __name__ == "__main__":
    _serve()
