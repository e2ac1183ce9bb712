"""The framing of the MRD (ISMRMRD) streaming protocol, for a connection and for a stream saved as a file.

A message is a 16-bit identifier, then a header of fixed size or a text that states its length, then any samples.
All numbers are little-endian. The headers' layouts are those of ismrmrd.h and waveform.h in the ISMRMRD library.
"""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from math import prod
from typing import Generic, TypeVar

import numpy as np

from coil2coil.errors import InputError

Samples = TypeVar("Samples")


class MessageId(IntEnum):
    """The identifier with which each kind of message begins."""

    CONFIG_FILE = 1
    CONFIG_TEXT = 2
    HEADER = 3
    CLOSE = 4
    TEXT = 5
    ACQUISITION = 1008
    IMAGE = 1022
    WAVEFORM = 1026


def _layout(n_bytes: int, **fields: tuple[object, int]) -> np.dtype:
    """Describe a header of `n_bytes` as a NumPy record of the fields that are needed, each as (type, offset)."""
    formats, offsets = zip(*fields.values(), strict=True)
    return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": n_bytes})


_COUNTERS = ("kspace_encode_step_1", "kspace_encode_step_2", "average", "slice", "contrast", "phase", "repetition")
ACQUISITION_HEADER = _layout(
    340,
    flags=("<u8", 2),
    number_of_samples=("<u2", 34),
    active_channels=("<u2", 38),
    discard_pre=("<u2", 168),
    discard_post=("<u2", 170),
    center_sample=("<u2", 172),
    encoding_space_ref=("<u2", 174),
    trajectory_dimensions=("<u2", 176),
    sample_time_us=("<f4", 178),
    position=("(3,)<f4", 182),
    read_dir=("(3,)<f4", 194),
    phase_dir=("(3,)<f4", 206),
    slice_dir=("(3,)<f4", 218),
    idx=([(name, "<u2") for name in (*_COUNTERS, "set", "segment")], 242),
)
IMAGE_HEADER = _layout(198, data_type=("<u2", 2), matrix_size=("(3,)<u2", 16), channels=("<u2", 34))
WAVEFORM_HEADER = _layout(40, number_of_samples=("<u2", 28), channels=("<u2", 30))
CONFIG_FILE_BYTES = 1024
ID_BYTES, TEXT_LENGTH_BYTES, META_LENGTH_BYTES = 2, 4, 8
"""The sizes of a message's identifier, of the length before a text, and of that before an image's meta attributes."""
TRAJECTORY_VALUE_BYTES, READOUT_SAMPLE_BYTES, WAVEFORM_SAMPLE_BYTES = 4, 8, 4
"""These are float32, complex64 and uint32."""
PIXEL_BYTES = {1: 2, 2: 2, 3: 4, 4: 4, 5: 4, 6: 8, 7: 8, 8: 16}
"""The size for each `data_type`: uint16, int16, uint32, int32, float32, float64, complex64 and complex128."""


@dataclass(frozen=True)
class Message(Generic[Samples]):
    """One message of a stream.

    Attributes:
        samples: Its readout, pixels or waveform, in the form that the reader chose to keep.
        header: The fixed header of an acquisition, an image or a waveform.
        text: The text of a configuration, an XML header or a note, or an image's meta attributes.
    """

    id: MessageId
    samples: Samples
    header: bytes = b""
    text: bytes = b""


def read_messages(read: Callable[[int], bytes], take: Callable[[int], Samples]) -> Iterator[Message[Samples]]:
    """Yield each message before the closing one. A stream that ends before then raises EOFError.

    Args:
        read: Returns the given number of bytes from the stream.
        take: Moves past the given number of bytes of samples, and returns what is to be kept of them: the bytes from a
            connection, or their offset in a file. An acquisition's trajectory is passed over.
    """

    def read_exactly(n_bytes: int) -> bytes:
        if len(content := read(n_bytes)) < n_bytes:
            raise EOFError
        return content

    def read_integer(n_bytes: int) -> int:
        return int.from_bytes(read_exactly(n_bytes), "little")

    def read_text(n_bytes: int) -> bytes:
        """Read a text up to its first NUL. Some clients end their XML with one, which no parser accepts."""
        return read_exactly(n_bytes).partition(b"\0")[0]

    def read_header(layout: np.dtype) -> tuple[bytes, np.void]:
        content = read_exactly(layout.itemsize)
        return content, np.frombuffer(content, layout)[0]

    while (number := read_integer(ID_BYTES)) != MessageId.CLOSE:
        header, text, n_bytes = b"", b"", 0
        match number:
            case MessageId.CONFIG_FILE:
                text = read_text(CONFIG_FILE_BYTES)
            case MessageId.CONFIG_TEXT | MessageId.HEADER | MessageId.TEXT:
                text = read_text(read_integer(TEXT_LENGTH_BYTES))
            case MessageId.ACQUISITION:
                header, fields = read_header(ACQUISITION_HEADER)
                n_samples = int(fields["number_of_samples"])
                take(TRAJECTORY_VALUE_BYTES * n_samples * int(fields["trajectory_dimensions"]))
                n_bytes = READOUT_SAMPLE_BYTES * n_samples * int(fields["active_channels"])
            case MessageId.IMAGE:
                header, fields = read_header(IMAGE_HEADER)
                text = read_text(read_integer(META_LENGTH_BYTES))
                n_pixels = int(fields["channels"]) * prod(fields["matrix_size"].tolist())
                n_bytes = n_pixels * PIXEL_BYTES[int(fields["data_type"])]
            case MessageId.WAVEFORM:
                header, fields = read_header(WAVEFORM_HEADER)
                n_bytes = WAVEFORM_SAMPLE_BYTES * int(fields["channels"]) * int(fields["number_of_samples"])
            case _:
                raise InputError(f"message {number} is not one of the MRD protocol, so the stream is damaged")
        yield Message(MessageId(number), take(n_bytes), header, text)


def encode_id(message_id: MessageId) -> bytes:
    """Encode the start of a message, which for CLOSE is all of it."""
    return struct.pack("<H", message_id)


def encode_text(text: str) -> bytes:
    """Encode a whole TEXT message, which clients show in their log."""
    content = f"{text}\0".encode()
    return encode_id(MessageId.TEXT) + struct.pack("<I", len(content)) + content
