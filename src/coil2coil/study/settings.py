"""What a run was asked to do."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from coil2coil import __version__
from coil2coil.images.geometry import VoxelSize
from coil2coil.inference.model import Model
from coil2coil.inference.volume import check_strength, denoise_stack


@dataclass(frozen=True)
class Settings:
    model: Model
    strength: float = 1.0
    overwrite: bool = False
    force: bool = False
    residual: bool = False
    dry_run: bool = False

    def __post_init__(self) -> None:
        check_strength(self.strength)

    @property
    def description(self) -> str:
        """All that decides a result, apart from the input."""
        return f"coil2coil {__version__}, model {self.model.sha256}, strength {self.strength:g}"

    def fingerprint(self, source: Path) -> str:
        """Names the result of these settings on this file's content."""
        with source.open("rb") as stream:
            return hashlib.file_digest(stream, lambda: hashlib.sha256(self.description.encode())).hexdigest()

    def denoise(self, stack: np.ndarray, voxel_size: VoxelSize | None) -> np.ndarray:
        return denoise_stack(stack, self.model, voxel_size=voxel_size, strength=self.strength)
