"""The blind-spot network of Laine et al., "High-Quality Self-Supervised Deep Image Denoising" (NeurIPS 2019).

Images are (batch, 1, rows, columns), and are normalised so that tissue is near 1.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional

from coil2coil.training.networks.base import Network
from coil2coil.training.networks.noise_level import box_mean

LEAKY_SLOPE = 0.1
REACH_PER_COARSEST_PIXEL = 11
"""The one-sided U-Net sees no further than this many pixels of its coarsest level."""

NOISE_LOGIT_OFFSET = -4.0
"""The published estimator starts at σ = softplus(−4) = 0.02."""
MIN_IMAGE_NOISE = 1e-3
"""It adds this to σ, which keeps the likelihood finite."""

NOISE_WINDOW = 33
"""The side in pixels of the square that our local noise level is averaged over."""
NOISE_FEATURES = 8
MIN_LOCAL_NOISE = 1e-4
NOISE_SHARE_LOGIT = 3
"""Our estimator starts by calling sigmoid(3) = 95% of the finest detail noise."""
PRIOR_UNIT = 0.1
"""The unit in which our head predicts the prior's mean and standard deviation: about the size of the noise."""
FIRST_LAYER_GAIN = 4
HEAD_GAIN = 0.1
"""The factors on the first weights of our first and last layers."""


class PixelModel(NamedTuple):
    """The Gaussian model of each pixel y: its signal is N(prior_mean, prior_variance), and its noise has mean zero."""

    prior_mean: torch.Tensor
    prior_variance: torch.Tensor
    noise_variance: torch.Tensor


def _shift_down(features: torch.Tensor) -> torch.Tensor:
    return functional.pad(features, (0, 0, 1, 0))[:, :, :-1]


def _concatenate(features: list[torch.Tensor]) -> torch.Tensor:
    """Concatenate the channels, and keep them last in memory, which torch.cat does only if every part has them so."""
    return torch.cat([part.permute(0, 2, 3, 1) for part in features], 3).permute(0, 3, 1, 2)


def _pointwise_layers(n_in: int, n_hidden: int, n_out: int) -> nn.Sequential:
    """Return two 1 × 1 convolutions, each with leaky ReLU."""
    first = nn.Conv2d(n_in, n_hidden, 1)
    second = nn.Conv2d(n_hidden, n_out, 1)
    return nn.Sequential(first, nn.LeakyReLU(LEAKY_SLOPE), second, nn.LeakyReLU(LEAKY_SLOPE))


def _initialise_as_published(module: nn.Module) -> None:
    """Give every convolution the weights of He et al. (ICCV 2015), and a bias of zero."""
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d) and layer.bias is not None:
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.bias)


class Convolution(nn.Conv2d):
    """A 3 × 3 convolution with leaky ReLU. An `upward` one covers a pixel's own row and the two above it."""

    def __init__(self, n_in: int, n_out: int, upward: bool) -> None:
        super().__init__(n_in, n_out, 3, padding=(0, 1) if upward else 1)
        nn.init.kaiming_normal_(self.weight, LEAKY_SLOPE)
        self.upward = upward

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if self.upward:
            features = functional.pad(features, (0, 0, 2, 0))
        return functional.leaky_relu_(super().forward(features), LEAKY_SLOPE)


class FeatureUNet(nn.Module):
    """The U-Net of Laine et al., from an image to 2·`width` features for each pixel.

    Args:
        width: The number of features on the way down. There are twice as many on the way up.
        levels: The number of poolings.
        upward: Whether each output pixel depends only on the rows strictly above it. The convolutions are then
            one-sided, and the features are shifted down by a row before each pooling and at the end.
        high_pass: Whether the first layer starts with kernels of zero mean. It then responds to local differences,
            which the image's brightness would otherwise drown. This is not in the publication.
    """

    def __init__(self, width: int, levels: int, *, upward: bool, high_pass: bool = False) -> None:
        super().__init__()
        self.shift: Callable[[torch.Tensor], torch.Tensor] = _shift_down if upward else nn.Identity()
        first = Convolution(1, width, upward)
        if high_pass:
            first.weight.data = FIRST_LAYER_GAIN * (first.weight.data - first.weight.data.mean((2, 3), keepdim=True))
        self.stem = nn.Sequential(first, Convolution(width, width, upward))
        self.down = nn.ModuleList(Convolution(width, width, upward) for _ in range(levels))
        self.up = nn.ModuleList()
        for level in range(levels):
            n_from_below = width if level == 0 else 2 * width
            n_skipped = 1 if level == levels - 1 else width  # The last skip is the image itself.
            joining = Convolution(n_from_below + n_skipped, 2 * width, upward)
            self.up.append(nn.Sequential(joining, Convolution(2 * width, 2 * width, upward)))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        skips = [image]
        features = self.stem(image)
        for layer in self.down:
            skips.append(functional.max_pool2d(self.shift(features), 2))
            features = layer(skips[-1])
        for layer, skip in zip(self.up, reversed(skips[:-1]), strict=True):
            features = layer(_concatenate([functional.interpolate(features, scale_factor=2.0), skip]))
        return self.shift(features)


class ImageNoiseLevel(nn.Module):
    """The published estimate of an unknown noise level: one σ for each image, (batch, 1, 1, 1).

    A second U-Net, without a blind spot, gives a number g for each pixel, and σ = softplus(mean(g) − 4) + 0.001. The
    mean leaves out zeros, which are padding. A slice that the runtime cuts into tiles has one σ for each tile.
    """

    def __init__(self, width: int, levels: int) -> None:
        super().__init__()
        self.features = FeatureUNet(width, levels, upward=False)
        self.merge = _pointwise_layers(2 * width, 2 * width, 2 * width)
        self.head = nn.Conv2d(2 * width, 1, 1)
        _initialise_as_published(self)
        nn.init.zeros_(self.head.weight)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        logits = self.head(self.merge(self.features(image))).float()
        valid = (image != 0).float()
        mean = (logits * valid).sum((2, 3), keepdim=True) / valid.sum((2, 3), keepdim=True).clamp(min=1)
        return functional.softplus(mean + NOISE_LOGIT_OFFSET) + MIN_IMAGE_NOISE


class LocalNoiseLevel(nn.Sequential):
    """Our estimate of σ for each pixel: the local size of the finest detail, less a learned share for anatomy.

    The size is √(π/2)·mean|L ∗ y| / 6 over a window, where L is the outer product of (1, −2, 1) with itself. The
    learned share can only lower it. If σ were free to grow, it would explain the prior's errors too, and the prior's
    variance would fall to zero.

    Reference: Immerkær, Comput Vis Image Underst 64:300, 1996.
    """

    def __init__(self) -> None:
        first = nn.Conv2d(1, NOISE_FEATURES, 3, padding=1)
        second = nn.Conv2d(NOISE_FEATURES, 1, 3, padding=1)
        super().__init__(first, nn.LeakyReLU(LEAKY_SLOPE), second)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        kernel = torch.tensor([[[[1.0, -2, 1], [-2, 4, -2], [1, -2, 1]]]], device=image.device)
        detail = functional.conv2d(image, kernel * (math.sqrt(math.pi / 2) / 6), padding=1)
        window_in_image = box_mean(torch.ones_like(detail), NOISE_WINDOW)
        level = box_mean(detail.abs(), NOISE_WINDOW) / window_in_image + MIN_LOCAL_NOISE
        logits = box_mean(super().forward(detail / level), NOISE_WINDOW) / window_in_image
        return level * torch.sigmoid(NOISE_SHARE_LOGIT + logits)


class BlindSpotNet(Network):
    """Predicts a Gaussian prior N(μ, v) for each pixel y from all the others, and returns the posterior mean.

    For noise of variance σ², that mean is μ + (y − μ)·v / (v + σ²). One U-Net that sees only the rows above a pixel is
    applied to four rotations of the image, and 1 × 1 convolutions merge the results.

    Args:
        neighbours: Always 0.
        complex: Always False.
        width: The U-Net's width.
        levels: Its depth.
        published: Whether it is the published network. Ours departs from that to learn faster and to follow noise
            that varies over the image. It has a `LocalNoiseLevel`, starts μ from the mean of the eight neighbours, and
            starts its first layer as a high-pass filter.
    """

    def __init__(
        self, *, neighbours: int = 0, complex: bool = False, width: int = 48, levels: int = 5, published: bool = False
    ) -> None:
        super().__init__(neighbours=neighbours, complex=complex, width=width, levels=levels)
        if published:  # Files from before this setting do not have it, and their configuration must stay the same.
            self.config["published"] = True
        self.published = published
        self.size_multiple = 2**levels
        self.receptive_field = 2 * max(REACH_PER_COARSEST_PIXEL * 2**levels, NOISE_WINDOW + 3) + 1
        self.branch = FeatureUNet(width, levels, upward=True, high_pass=not published)
        n_features = 2 * width
        self.merge = _pointwise_layers(4 * n_features, 4 * n_features, n_features)
        self.head = nn.Conv2d(n_features, 2, 1)
        if published:
            _initialise_as_published(self)
            nn.init.kaiming_normal_(self.head.weight, nonlinearity="linear")
        else:
            self.head.weight.data *= HEAD_GAIN
        self.noise = ImageNoiseLevel(width, levels) if published else LocalNoiseLevel()

    def forward(self, slices: torch.Tensor, with_parts: bool = False) -> Any:
        """Return the denoised slice or, `with_parts`, the `PixelModel` that the loss needs."""
        mean, std = self.head(self.merge(self._features_of_four_rotations(slices))).split(1, 1)
        if self.published:
            mean, std = mean.float(), std.float()
        else:
            eight_neighbours = torch.tensor([[[[1.0, 1, 1], [1, 0, 1], [1, 1, 1]]]], device=slices.device) / 8
            mean = functional.conv2d(slices, eight_neighbours, padding=1) + PRIOR_UNIT * mean
            std = PRIOR_UNIT * (1 + std)
        model = PixelModel(mean, prior_variance=std**2, noise_variance=self.noise(slices) ** 2)
        if with_parts:
            return model
        return mean + (slices - mean) * model.prior_variance / (model.prior_variance + model.noise_variance)

    def _features_of_four_rotations(self, image: torch.Tensor) -> torch.Tensor:
        """Run the one-sided U-Net in all four directions, and concatenate its features in the image's orientation."""

        def upward_and_downward(turned: torch.Tensor) -> list[torch.Tensor]:
            # Opposite rotations share a batch. All four cannot, as the image need not be square.
            upright, inverted = self.branch(torch.cat([turned, turned.flip(2, 3)])).chunk(2)
            return [upright, inverted.flip(2, 3)]

        horizontal = upward_and_downward(image.transpose(2, 3).flip(2))
        vertical = upward_and_downward(image)
        return _concatenate(vertical + [features.flip(2).transpose(2, 3) for features in horizontal])
