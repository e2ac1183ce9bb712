"""The paper's network: DnCNN (Zhang et al., 2017)."""

import torch
from torch import nn
from torch.nn import functional

from coil2coil.training.networks.base import Network


class DnCNN(Network):
    """Convolutions with leaky ReLU, batch norm on all but the first and last, and a skip from input to output.

    With `smooth_skip` the skip carries the input's 3 × 3 mean, so that the network does not start as the identity.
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
    ) -> None:
        super().__init__(neighbours=neighbours, complex=complex, kernel=kernel, layers=layers, features=features)
        self.config |= {"batch_norm": batch_norm, "smooth_skip": smooth_skip}
        self.smooth_skip = smooth_skip
        self.receptive_field = layers * (kernel - 1) + 1

        def convolution(n_in: int, n_out: int, bias: bool) -> nn.Conv2d:
            layer = nn.Conv2d(n_in, n_out, kernel, padding=kernel // 2, bias=bias)
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
            return layer

        self.layers = nn.Sequential(
            convolution((2 * neighbours + 1) * self.components, features, True), nn.LeakyReLU(0.1)
        )
        for _ in range(layers - 2):
            norm = [nn.BatchNorm2d(features)] if batch_norm else []
            self.layers += nn.Sequential(convolution(features, features, not batch_norm), *norm, nn.LeakyReLU(0.1))
        self.layers.append(convolution(features, self.components, True))

    def forward(self, slices: torch.Tensor) -> torch.Tensor:
        skip = self.centre(slices)
        if self.smooth_skip:
            skip = functional.avg_pool2d(skip, 3, 1, 1, count_include_pad=False)
        return skip + self.layers(slices)
