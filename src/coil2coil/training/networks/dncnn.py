"""The paper's network: DnCNN (Zhang et al., 2017)."""

import torch
from torch import nn
from torch.nn import functional

from coil2coil.training.networks.base import Network
from coil2coil.training.networks.noise_level import box_within


class DnCNN(Network):
    """Convolutions with leaky ReLU, batch norm on all but the first and last, and a skip from input to output.

    With `smooth_skip` the skip carries the input's 3 × 3 mean, so that the network does not start as the identity.
    With `fold`, squares of that many pixels become channels first (FFDNet; Zhang et al., 2018), which saves arithmetic.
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
        self.config |= {"batch_norm": batch_norm, "smooth_skip": smooth_skip} | ({"fold": fold} if fold > 1 else {})
        self.smooth_skip, self.size_multiple = smooth_skip, fold
        self.receptive_field = fold * (layers * (kernel - 1) + 2) - 1

        def convolution(n_in: int, n_out: int, bias: bool) -> nn.Conv2d:
            layer = nn.Conv2d(n_in, n_out, kernel, padding=kernel // 2, bias=bias)
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
            return layer

        planes = self.components * fold**2
        self.layers = nn.Sequential(convolution((2 * neighbours + 1) * planes, features, True), nn.LeakyReLU(0.1))
        for _ in range(layers - 2):
            norm = [nn.BatchNorm2d(features)] if batch_norm else []
            self.layers += nn.Sequential(convolution(features, features, not batch_norm), *norm, nn.LeakyReLU(0.1))
        self.layers.append(convolution(features, planes, True))

    def forward(self, slices: torch.Tensor) -> torch.Tensor:
        skip = self.centre(slices)
        if self.smooth_skip:
            skip = box_within(skip, 3)
        fold = self.size_multiple
        return skip + functional.pixel_shuffle(self.layers(functional.pixel_unshuffle(slices, fold)), fold)
