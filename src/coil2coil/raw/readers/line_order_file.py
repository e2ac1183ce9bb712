"""Reading the `line_order` file, in which the user states which line each readout is."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from coil2coil.errors import InputError, parsing

MAX_FILE_BYTES = 2**26
_FORM = (
    "the `line_order` file must have a row of whole numbers for each readout: its line, perhaps its echo, "
    "and perhaps its direction as 1 or -1"
)


@dataclass(frozen=True)
class LineOrder:
    lines: np.ndarray  # counted from 0
    echoes: np.ndarray
    is_reversed: np.ndarray | None  # None where the file does not say


def read_line_order(path: Path | str, counts: tuple[int, ...]) -> LineOrder:
    """Read a table of one to three columns, or a single row of lines. It must list one of `counts` readouts."""
    if Path(path).stat().st_size > MAX_FILE_BYTES:
        raise InputError("the `line_order` file is over the limit of 64 MiB; give one row for each readout")
    with parsing(_FORM):
        content = Path(path).read_bytes()
        is_utf16 = content.startswith(codecs.BOM_UTF16_LE)  # as PowerShell's > and Excel's "Unicode Text" write it
        rows = re.sub("[,;]", " ", content.decode("utf-16" if is_utf16 else "utf-8-sig")).splitlines()
        table = np.loadtxt(rows, ndmin=2) if "".join(rows).strip() else np.zeros((0, 1))
    table = table.T if len(table) == 1 else table
    is_whole = (np.abs(table) < 2**31).all() and not (table % 1).any()
    if table.shape[1] > 3 or not is_whole or (np.abs(table[:, 2:]) != 1).any():
        raise InputError(_FORM)
    if len(table) not in counts:
        raise InputError(f"the `line_order` file lists {len(table)} readouts, and the scan has {counts[0]}")
    lines, echoes, directions = np.pad(table, ((0, 0), (0, 3 - table.shape[1]))).astype(int).T
    return LineOrder(lines - lines.min(), echoes, directions < 0 if directions.any() else None)
