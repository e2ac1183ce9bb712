"""The defaults of training, which the command and the Python function share. Importing this loads nothing else."""

from pathlib import Path

METHOD = "c2c-null"
MINUTES = 10
"""The length of a run that is given neither minutes nor epochs."""
SEED = 0
BATCH_SIZE = 8
DEVICE = "auto"
MASK = "object"
CACHE_NAME = "coil2coil-cache"
CACHE_GB = 10.0
"""How much of the cache is kept after a run."""


def cache_folder(cache: Path | str | None, model: Path) -> Path:
    """Return the folder for prepared scans: the one that was named, or else one beside the model."""
    return Path(cache) if cache else model.parent / CACHE_NAME
