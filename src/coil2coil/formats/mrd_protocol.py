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
    CONFIG_FILE = 1
    CONFIG_TEXT = 2
    HEADER = 3
    CLOSE = 4
    TEXT = 5
    ACQUISITION = 1008
    IMAGE = 1022
    WAVEFORM = 1026


def _layout(n_bytes: int, **fields: tuple[object, int]) -> np.dtype:
    """A header of which only some fields are needed, each given by its type and its offset."""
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
PIXEL_BYTES = {1: 2, 2: 2, 3: 4, 4: 4, 5: 4, 6: 8, 7: 8, 8: 16}
"""For each `data_type`: unsigned and signed short, unsigned and signed int, float, double, and the last two complex."""


@dataclass(frozen=True)
class Message(Generic[Samples]):
    id: MessageId
    samples: Samples
    header: bytes = b""
    text: bytes = b""  # of an image, its meta attributes


def read_messages(read: Callable[[int], bytes], take: Callable[[int], Samples]) -> Iterator[Message[Samples]]:
    """Each message up to the close. A stream that ends before then raises EOFError.

    Args:
        read: Gives the next so many bytes.
        take: Moves past so many bytes of samples, and gives what is to be kept of them: the bytes from a connection,
            or their place in a file. An acquisition's trajectory is passed over.
    """

    def exactly(n_bytes: int) -> bytes:
        if len(content := read(n_bytes)) < n_bytes:
            raise EOFError
        return content

    def integer(n_bytes: int) -> int:
        return int.from_bytes(exactly(n_bytes), "little")

    def string(n_bytes: int) -> bytes:
        """Some clients end their XML with a NUL, which no parser takes."""
        return exactly(n_bytes).partition(b"\0")[0]

    def fixed(layout: np.dtype) -> tuple[bytes, np.void]:
        content = exactly(layout.itemsize)
        return content, np.frombuffer(content, layout)[0]

    while (number := integer(2)) != MessageId.CLOSE:
        header, text, n_bytes = b"", b"", 0
        match number:
            case MessageId.CONFIG_FILE:
                text = string(CONFIG_FILE_BYTES)
            case MessageId.CONFIG_TEXT | MessageId.HEADER | MessageId.TEXT:
                text = string(integer(4))
            case MessageId.ACQUISITION:
                header, fields = fixed(ACQUISITION_HEADER)
                n_samples = int(fields["number_of_samples"])
                take(4 * n_samples * int(fields["trajectory_dimensions"]))
                n_bytes = 8 * n_samples * int(fields["active_channels"])
            case MessageId.IMAGE:
                header, fields = fixed(IMAGE_HEADER)
                text = string(integer(8))
                n_pixels = int(fields["channels"]) * prod(fields["matrix_size"].tolist())
                n_bytes = n_pixels * PIXEL_BYTES[int(fields["data_type"])]
            case MessageId.WAVEFORM:
                header, fields = fixed(WAVEFORM_HEADER)
                n_bytes = 4 * int(fields["channels"]) * int(fields["number_of_samples"])
            case _:
                raise InputError(f"message {number} is not one of the MRD protocol, so the stream is damaged")
        yield Message(MessageId(number), take(n_bytes), header, text)


def encode_id(message_id: MessageId) -> bytes:
    return struct.pack("<H", message_id)


def encode_text(text: str) -> bytes:
    content = f"{text}\0".encode()
    return encode_id(MessageId.TEXT) + struct.pack("<I", len(content)) + content
