"""The user's statement of which line each readout is."""

from pathlib import Path

import numpy as np

from coil2coil.errors import InputError, parsing

LARGEST_BYTES = 2**26
_FORM = "the `line_order` file must have a row for each readout: its line, and perhaps its echo, as whole numbers"


def read_line_order(path: Path | str, counts: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each readout's line, counted from 0, and its volume. The file must list one of `counts` readouts."""
    if Path(path).stat().st_size > LARGEST_BYTES:
        raise InputError("the `line_order` file is over the limit of 64 MiB; give one row for each readout")
    with parsing(_FORM):
        rows = Path(path).read_text("utf-8-sig").replace(",", " ").splitlines()
        table = np.loadtxt(rows, ndmin=2) if "".join(rows).strip() else np.zeros((0, 1))
    table = table.T if len(table) == 1 else table
    if table.shape[1] > 2 or not (np.abs(table) < 2**31).all() or (table % 1).any():
        raise InputError(_FORM)
    if len(table) not in counts:
        raise InputError(f"the `line_order` file lists {len(table)} readouts, and the scan has {counts[0]}")
    lines, volumes = np.pad(table, ((0, 0), (0, 2 - table.shape[1]))).astype(int).T
    return lines - lines.min(), volumes
