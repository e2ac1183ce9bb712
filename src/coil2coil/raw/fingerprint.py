"""A hash of a raw file's content, which tells nothing of its name or its patient."""

import hashlib
from pathlib import Path

from coil2coil.formats import names, paravision
from coil2coil.raw.layout import sequence_beside


def truth_files(path: Path) -> dict[str, Path]:
    """Where `simulate` puts the clean image and the second noisy copy of the scan at `path`."""
    return {kind: path.with_name(f"{path.stem}_{kind}.nii.gz") for kind in ("clean", "second")}


def parts(path: Path) -> list[Path]:
    """The files that make up one scan."""
    if paravision.is_paravision(path):
        return [path, *filter(Path.is_file, paravision.parameter_files(path))]
    if path.suffix.lower() == ".cfl":
        return list(filter(Path.is_file, names.parts(path)))
    return [path, sequence] if (sequence := sequence_beside(path)) else [path]


def content_hash(paths: list[Path], prefix: str = "") -> str:
    digest = hashlib.sha256(prefix.encode())
    for path in paths:
        with path.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:32]
