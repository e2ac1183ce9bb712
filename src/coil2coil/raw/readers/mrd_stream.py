"""Reading ISMRMRD's stream of messages, saved as a file."""

from math import prod
from pathlib import Path

import numpy as np

from coil2coil.errors import InputError
from coil2coil.formats.mrd_protocol import ACQUISITION_HEADER, MessageId, read_messages
from coil2coil.raw.layout import Layout
from coil2coil.raw.limits import BYTES_PER_SAMPLE
from coil2coil.raw.readers import mrd
from coil2coil.raw.readers.mrd_header import MrdHeader
from coil2coil.raw.scan import Scan

_SEARCHED_BYTES = 2**16
_OPENING_MESSAGES = (MessageId.CONFIG_FILE, MessageId.CONFIG_TEXT, MessageId.HEADER)


def matches(path: Path) -> bool:
    """Tell whether the file opens as a stream does, with its configuration or its XML header."""
    with path.open("rb") as stream:
        start = stream.read(_SEARCHED_BYTES)
    return int.from_bytes(start[:2], "little") in _OPENING_MESSAGES and b"ismrmrdHeader" in start


def read(path: Path, layout: Layout) -> Scan:
    """Index the stream's acquisitions. Their samples are read when a slice is asked for."""
    xml = b""
    blocks = bytearray()
    offsets = []
    with path.open("rb") as stream:

        def skip(n_bytes: int) -> int:
            return stream.seek(n_bytes, 1) - n_bytes

        for message in read_messages(stream.read, skip):
            if message.id is MessageId.HEADER:
                xml = message.text
            elif message.id is MessageId.ACQUISITION:
                blocks += message.header
                offsets.append(message.samples)
            elif message.id is MessageId.IMAGE:
                raise InputError("this MRD stream holds images; save its readouts alone, or use coil2coil serve mrd")
    heads = np.frombuffer(blocks, ACQUISITION_HEADER)

    def load(indices: np.ndarray) -> list[np.ndarray]:
        lines = []
        with path.open("rb") as file:
            for index in indices:
                shape = int(heads["active_channels"][index]), int(heads["number_of_samples"][index])
                file.seek(offsets[index])
                lines.append(np.frombuffer(file.read(BYTES_PER_SAMPLE * prod(shape)), "<c8").reshape(shape))
        return lines

    return mrd.from_file(path, MrdHeader(xml), heads, load, layout)
