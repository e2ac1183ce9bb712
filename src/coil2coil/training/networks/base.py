"""What the loop and the exporter need to know of any network."""

from typing import Any

import torch
from torch import nn


class Network(nn.Module):
    """Maps a slice amid its neighbours, (batch, channels, rows, columns), to the denoised slice."""

    size_multiple = 1
    gives_noise = False
    """Whether its model file has a second output, the noise's standard deviation σ."""
    finds_lines = False
    slices_per_pass = 1
    """How many of the input's middle slices its model file can denoise at once."""
    takes_noise_level = False
    """Whether `forward` also takes σ where that is known, and in a model file the number of slices to give."""
    receptive_field: int
    """Side in pixels of the square that an output pixel can depend on."""

    def __init__(self, *, neighbours: int, complex: bool, **config: Any) -> None:
        super().__init__()
        self.neighbours, self.complex = neighbours, complex
        self.components = 2 if complex else 1
        self.config = {"neighbours": neighbours, "complex": complex, **config}

    def centre(self, slices: torch.Tensor) -> torch.Tensor:
        first = self.neighbours * self.components
        return slices[:, first : first + self.components]
