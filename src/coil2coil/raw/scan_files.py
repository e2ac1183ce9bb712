"""The files that belong to a raw scan, and a hash of their content that tells nothing of their names."""

import hashlib
from pathlib import Path

from coil2coil.formats import file_types
from coil2coil.formats.volumes import paravision
from coil2coil.raw.layout import sequence_beside


def truth_files(path: Path) -> dict[str, Path]:
    """Name the "clean" image and the "second" noisy copy that `simulate` writes beside the scan at `path`."""
    return {kind: path.with_name(f"{path.stem}_{kind}.nii.gz") for kind in ("clean", "second")}


def scan_files(path: Path) -> list[Path]:
    """List the files that make up one scan, with the data first."""
    if paravision.is_paravision(path):
        return [path, *filter(Path.is_file, paravision.parameter_files(path))]
    if path.suffix.lower() == ".cfl":
        return list(filter(Path.is_file, file_types.parts(path)))
    return [path, sequence] if (sequence := sequence_beside(path)) else [path]


def content_hash(paths: list[Path], prefix: str = "") -> str:
    """Return 32 hexadecimal digits of the SHA-256 of `prefix` and the files' own SHA-256 digests, in order."""
    digest = hashlib.sha256(prefix.encode())
    for path in paths:
        with path.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:32]
