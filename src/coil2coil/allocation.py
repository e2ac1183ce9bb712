"""Settings that make a process spend less time on managing its memory."""

import gc
from functools import cache

OBJECTS_PER_COLLECTION = 50_000
"""By default Python looks for cycles after about as many new objects as one DICOM header has."""
REUSED_BYTES = 30 * 2**20
"""The memory of freed arrays up to this size is kept for the next ones."""


@cache
def tune_allocation() -> None:
    """Apply the settings. They are global, so this is for the command and its workers, and not for the Python function.

    The GNU C library gives each large array new pages, which the kernel must first clear. Once it has seen a block of
    up to 32 MiB freed, it reuses the memory of any array up to that size (mallopt(3), M_MMAP_THRESHOLD).
    """
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    bytes(REUSED_BYTES)
