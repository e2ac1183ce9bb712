"""Coil2Coil's training pairs as a PyTorch Dataset."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import Dataset

from coil2coil.denoising.normalisation import offset_and_scale
from coil2coil.errors import InputError
from coil2coil.raw.scan import Scan
from coil2coil.raw.scan_source import as_list
from coil2coil.training import defaults
from coil2coil.training.data.examples import Example, random_patch
from coil2coil.training.data.numpy_pairs import calibrated_slices, check_method, draw_pair

SEED_LIMIT = 2**62


class PairDataset(Dataset[tuple[torch.Tensor, ...]]):
    """Serves (input, label, weight) for each slice with tissue, as float32 tensors (1, rows, columns).

    The three mean what they do in `pairs`. The scans are calibrated once and held in memory, and every access draws a
    new pair. The draws follow PyTorch's random generator, so `torch.manual_seed` repeats them, and a DataLoader's
    workers draw different ones.

    Args:
        scans: One `Scan` or several.
        method: "c2c" or "c2c-null".
        patch: The side of a random patch around a voxel of tissue, turned and flipped at random. Without it, whole
            slices are served, and only those of one size can share a batch.
        mask: The voxels that count: "object", "brain" or a mask file.

    Attributes:
        scales: For each scan, the number that its images are divided by, so that its tissue is near 1.
    """

    def __init__(
        self,
        scans: Scan | Iterable[Scan],
        method: str = "c2c",
        *,
        patch: int | None = None,
        mask: Path | str = defaults.MASK,
    ) -> None:
        check_method(method)
        if patch is not None and patch < 1:
            raise InputError("`patch` is a side in pixels, of 1 or more")
        self.method = method
        self.patch = patch
        self.scales = []
        self._slices = []
        for scan in as_list(scans):
            slices = calibrated_slices(scan, mask)
            _, scale = offset_and_scale((coils.combined() for coils in slices), "scale")
            self.scales.append(scale)
            self._slices += [(coils, scale) for coils in slices if coils.mask.any()]

    def __len__(self) -> int:
        return len(self._slices)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, ...]:
        """Draw a new (input, label, weight) from one slice. The images are divided by the scan's entry in `scales`."""
        coils, scale = self._slices[index]
        rng = np.random.default_rng(int(torch.randint(SEED_LIMIT, ())))
        pair = draw_pair(coils, self.method, rng)
        example = Example(pair.input[None] / scale, pair.label[None] / scale, pair.weight[None])
        if self.patch:
            example = random_patch(example, self.patch, rng)
        return tuple(torch.from_numpy(array.copy()) for array in (example.input, example.label, example.weight))
