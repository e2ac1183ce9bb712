"""ISMRMRD's stream of messages, saved as a file."""

from pathlib import Path

import numpy as np

from coil2coil.errors import InputError
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers import mrd
from coil2coil.raw.readers.mrd_header import MrdHeader
from coil2coil.raw.scan import DAMAGED, Scan

CONFIG_FILE, CONFIG_TEXT, HEADER, CLOSE, TEXT, ACQUISITION, IMAGE, WAVEFORM = 1, 2, 3, 4, 5, 1008, 1022, 1026

_COUNTERS = ("kspace_encode_step_1", "kspace_encode_step_2", "average", "slice", "contrast", "phase", "repetition")
_FIELDS = {
    "flags": ("<u8", 2),
    "number_of_samples": ("<u2", 34),
    "active_channels": ("<u2", 38),
    **{name: ("<u2", 168 + 2 * n) for n, name in enumerate(["discard_pre", "discard_post", "center_sample"])},
    "encoding_space_ref": ("<u2", 174),
    "trajectory_dimensions": ("<u2", 176),
    "sample_time_us": ("<f4", 178),
    **{name: ("(3,)<f4", 182 + 12 * n) for n, name in enumerate(["position", "read_dir", "phase_dir", "slice_dir"])},
    "idx": ([(name, "<u2") for name in (*_COUNTERS, "set", "segment")], 242),
}
_FORMATS, _OFFSETS = zip(*_FIELDS.values(), strict=True)
ACQUISITION_HEADER = np.dtype({"names": list(_FIELDS), "formats": _FORMATS, "offsets": _OFFSETS, "itemsize": 340})
_WAVEFORM_HEADER = np.dtype({"names": ["sizes"], "formats": ["(2,)<u2"], "offsets": [28], "itemsize": 40})


def matches(path: Path) -> bool:
    """A stream opens with its configuration or its XML header."""
    with path.open("rb") as stream:
        start = stream.read(2**16)
    return int.from_bytes(start[:2], "little") in (CONFIG_FILE, CONFIG_TEXT, HEADER) and b"ismrmrdHeader" in start


def read(path: Path, layout: Layout) -> Scan:
    xml, blocks, offsets = b"", bytearray(), []
    with path.open("rb") as stream:
        while (kind := int.from_bytes(stream.read(2), "little")) != CLOSE:
            if kind in (CONFIG_FILE, CONFIG_TEXT, HEADER, TEXT):
                text = stream.read(1024 if kind == CONFIG_FILE else int.from_bytes(stream.read(4), "little"))
                xml = text.partition(b"\0")[0] if kind == HEADER else xml
            elif kind == ACQUISITION:
                blocks += (block := stream.read(ACQUISITION_HEADER.itemsize))
                head = np.frombuffer(block, ACQUISITION_HEADER)[0]
                n_samples = int(head["number_of_samples"])
                offsets.append(stream.seek(4 * n_samples * int(head["trajectory_dimensions"]), 1))
                stream.seek(8 * n_samples * int(head["active_channels"]), 1)
            elif kind == WAVEFORM:
                sizes = np.frombuffer(stream.read(_WAVEFORM_HEADER.itemsize), _WAVEFORM_HEADER)[0]["sizes"]
                stream.seek(4 * int(sizes.prod()), 1)
            elif kind == IMAGE:
                raise InputError("this MRD stream holds images; save its readouts alone, or use coil2coil serve mrd")
            else:
                raise InputError(DAMAGED)
    heads = np.frombuffer(blocks, ACQUISITION_HEADER)

    def load(indices: np.ndarray) -> list[np.ndarray]:
        lines = []
        with path.open("rb") as file:
            for index in indices:
                shape = int(heads["active_channels"][index]), int(heads["number_of_samples"][index])
                file.seek(offsets[index])
                lines.append(np.frombuffer(file.read(8 * shape[0] * shape[1]), "<c8").reshape(shape))
        return lines

    return mrd.from_file(path, MrdHeader(xml), heads, load, layout)
