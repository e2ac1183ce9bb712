"""The layout of a twix file's binary headers, and its protocol text."""

import re
from enum import IntEnum
from io import BytesIO

import numpy as np

MAX_MEASUREMENTS = 64
MEASUREMENT_ENTRY = np.dtype({"names": ["start"], "formats": ["<u8"], "offsets": [8], "itemsize": 152})
CHANNEL_HEADER_BYTES = 32


class Flag(IntEnum):
    """The bits of a readout's evaluation mask that matter here, counted from 0."""

    ACQUISITION_END = 0
    REAL_TIME_FEEDBACK = 1
    HP_FEEDBACK = 2
    SYNC_DATA = 5
    RAW_DATA_CORRECTION = 10
    REFERENCE_PHASE_STABILISATION = 14
    PHASE_STABILISATION = 15
    PHASE_CORRECTION = 21
    REFERENCE = 22
    REFERENCE_AND_IMAGE = 23
    REFLECTED = 24
    NOISE = 25
    DUMMY = 51
    B1_CONTROL = 53
    VOP = 56
    UNNAMED_60 = 60


_COUNTERS = ("Lin", "Ave", "Sli", "Par", "Eco", "Phs", "Rep", "Set", "Seg", "Ida", "Idb", "Idc", "Idd", "Ide")


def _readout_header(size: int, flags: int, position: int) -> np.dtype:
    """Lay out the fields that we use. Versions differ in the header's size, and in two offsets, all in bytes."""
    fields = {
        "length": ("<u4", 0),
        "flags": ("<u8", flags),
        "n_samples": ("<u2", flags + 8),
        "n_coils": ("<u2", flags + 10),
        "counters": ([(name, "<u2") for name in _COUNTERS], flags + 12),
        "discard_before": ("<u2", flags + 40),
        "discard_after": ("<u2", flags + 42),
        "centre_sample": ("<u2", flags + 44),
        "centre_line": ("<u2", flags + 56),
        "centre_partition": ("<u2", flags + 58),
        "position": ("(3,)<f4", position),
        "quaternion": ("(4,)<f4", position + 12),
    }
    formats, offsets = zip(*fields.values(), strict=True)
    return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": size})


VB_HEADER = _readout_header(128, flags=20, position=96)
VD_HEADER = _readout_header(192, flags=40, position=100)


class Protocol:
    """A measurement's header: named buffers of text, one of which, MeasYaps, holds "name = value" lines."""

    def __init__(self, content: bytes) -> None:
        self._buffers: dict[str, str] = {}
        stream = BytesIO(content[4:])
        while name := re.match(rb"\w+\0", stream.getbuffer()[stream.tell() :][:64]):
            stream.seek(name.end(), 1)
            text = stream.read(int.from_bytes(stream.read(4), "little"))
            self._buffers[name[0][:-1].decode()] = text.decode("latin-1")
        lines = (line.partition("=") for line in self._buffers["MeasYaps"].splitlines())
        self.settings = {name.strip(): value.partition("#")[0].strip() for name, _, value in lines}

    def number(self, name: str, default: float | None = None) -> float:
        """Return a setting. The scanner omits those at their default; without one, a missing name is a KeyError."""
        if default is not None and name not in self.settings:
            return default
        value = self.settings[name]
        return int(value, 16) if value.startswith("0x") else float(value)

    @property
    def is_xa(self) -> bool:
        return "syngo MR XA" in self._buffers.get("Dicom", "")

    def correction_factors(self, n_coils: int) -> np.ndarray | None:
        """Return each channel's complex raw-data correction factor, (n_coils,), or None if the header has none.

        They come from the first table with so many rows of { name } { FFT scale } { real } { imaginary }.
        """
        number = r"\s*{\s*([-+.\deE]*)\s*}"
        for table in self._buffers.get("Config", "").split('"dRawDataCorrectionFactorIm"')[1:]:
            values = re.split(r"<\w+\.", table, maxsplit=1)[0]
            rows = re.findall(r'{\s*"[^"]*"\s*}' + 3 * number, values)
            factors = np.array([complex(float(real or 0), float(imag or 0)) for _, real, imag in rows], np.complex64)
            if len(factors) == n_coils and factors.all():
                return factors
        return None

    def parameter(self, buffer: str, name: str) -> float | None:
        """A number from a buffer in XProtocol form, such as `<ParamLong."NLinMeas"> { 256 }`."""
        pattern = rf'<Param\w+\."{name}">\s*{{\s*(?:<Precision>\s*\d+\s+)?(\d[\d.]*)\s*}}'
        found = re.search(pattern, self._buffers.get(buffer, ""))
        return float(found[1]) if found else None
