"""The paper's network: DnCNN (Zhang et al., IEEE Trans Image Process 26:3142, 2017)."""

import torch
from torch import nn
from torch.nn import functional

from coil2coil.training.networks.base import Network
from coil2coil.training.networks.noise_level import box_mean_within

LEAKY_SLOPE = 0.1
SKIP_MEAN_SIDE = 3


class DnCNN(Network):
    """A plain stack of convolutions with leaky ReLU, whose output is added to the input slice.

    The defaults are those of Park et al., arXiv 2208.07552.

    Args:
        neighbours: The number of slices on each side that the input holds.
        complex: Whether each slice has a real and an imaginary channel.
        kernel: The side of every convolution's kernel.
        layers: The number of convolutions.
        features: The number of channels between them.
        batch_norm: Whether all but the first and the last are followed by batch normalisation.
        smooth_skip: Whether the output is added to the input's 3 × 3 mean, so that the network does not start as the
            identity.
        fold: Squares of this side become channels first, which saves arithmetic (FFDNet; Zhang et al., 2018).
    """

    def __init__(
        self,
        *,
        neighbours: int = 0,
        complex: bool = False,
        kernel: int = 5,
        layers: int = 18,
        features: int = 64,
        batch_norm: bool = True,
        smooth_skip: bool = False,
        fold: int = 1,
    ) -> None:
        super().__init__(neighbours=neighbours, complex=complex, kernel=kernel, layers=layers, features=features)
        self.config |= {"batch_norm": batch_norm, "smooth_skip": smooth_skip}
        if fold > 1:  # Files from before this setting do not have it, and their configuration must stay the same.
            self.config["fold"] = fold
        self.smooth_skip = smooth_skip
        self.size_multiple = fold
        self.receptive_field = fold * (layers * (kernel - 1) + 2) - 1

        def convolution(n_in: int, n_out: int, bias: bool) -> nn.Conv2d:
            layer = nn.Conv2d(n_in, n_out, kernel, padding=kernel // 2, bias=bias)
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
            return layer

        n_outputs = self.components * fold**2
        n_inputs = (2 * neighbours + 1) * n_outputs
        self.layers = nn.Sequential(convolution(n_inputs, features, bias=True), nn.LeakyReLU(LEAKY_SLOPE))
        for _ in range(layers - 2):
            self.layers.append(convolution(features, features, bias=not batch_norm))
            if batch_norm:
                self.layers.append(nn.BatchNorm2d(features))
            self.layers.append(nn.LeakyReLU(LEAKY_SLOPE))
        self.layers.append(convolution(features, n_outputs, bias=True))

    def forward(self, slices: torch.Tensor) -> torch.Tensor:
        skip = self.centre(slices)
        if self.smooth_skip:
            skip = box_mean_within(skip, SKIP_MEAN_SIDE)
        fold = self.size_multiple
        return skip + functional.pixel_shuffle(self.layers(functional.pixel_unshuffle(slices, fold)), fold)
