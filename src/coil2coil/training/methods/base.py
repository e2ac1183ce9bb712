"""What every training method provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType

import numpy as np
import torch

from coil2coil.coils.coil_slice import CoilSlice
from coil2coil.coils.training_pairs import noise_moments
from coil2coil.denoising.info import ModelInfo, Normalisation
from coil2coil.training.data.cache_entry import CachedScan
from coil2coil.training.data.examples import Example
from coil2coil.training.loop import Batch, Forward
from coil2coil.training.networks import Network


def masked_mean(values: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Return Σ w·v / Σ w over a batch, where v is the mean of the values over their channels.

    Args:
        values: (batch, channels, rows, columns).
        weight: w, (batch, 1, rows, columns).
    """
    return (values * weight).mean(1, keepdim=True).sum() / weight.sum().clamp(min=1)


class Method(ABC):
    """A training objective: how a slice becomes an example, and how a batch of examples becomes a loss.

    In the methods' equations, f is the network and y the magnitude of all the coils combined.

    Attributes:
        can_be_complex: Whether the method can train on complex images.
        default_network: The `NETWORK_CHOICES` entry that it trains unless another is named.
        paper_network: The same with the paper's preset.
        network_kinds: The kinds of network that it can train.
        network_settings: What it needs in the network's configuration.
        normalisation: The normalisation that it needs, if it does not work with either.
        combines_optimally: Whether y weights the coils by their noise covariance, as `denoise` does. The paper
            combines them by their sensitivities alone.
        can_give_noise: Whether its examples can hold the true noise level of their input.
        gives_noise: Whether they are to, for a network whose estimate of that level is being trained.
    """

    can_be_complex = False
    default_network = "unet"
    paper_network = "dncnn5"
    network_kinds: tuple[str, ...] = ("unet", "dncnn")
    network_settings: Mapping[str, object] = MappingProxyType({})
    normalisation: Normalisation | None = None
    combines_optimally = True
    can_give_noise = False
    gives_noise = False

    def __init__(self, *, complex: bool = False) -> None:
        self.complex = complex

    def can_fine_tune(self, info: ModelInfo) -> bool:
        """Say whether this method can go on training the network in a model file."""
        return (
            info.network in self.network_kinds
            and self.network_settings.items() <= info.config.items()
            and self.normalisation in (None, info.normalisation)
        )

    def adapt_to(self, network: Network) -> None:  # noqa: B027
        """Take the settings that are best for the network that is about to be trained. Most methods have none."""

    def check(self, scan: CachedScan) -> None:
        """Raise InputError if the scan lacks what the method needs."""
        self.example(scan, int(np.argmax(scan.usable)), np.random.default_rng(0))

    @abstractmethod
    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        """Make the example of one whole slice, in the scan's own units."""

    def all_coil_example(self, coils: CoilSlice, label: np.ndarray | None = None) -> Example:
        """Make an example whose input is the magnitude image of all coils. `label`, (rows, columns), defaults to it."""
        image = np.abs(coils.combined(optimal=self.combines_optimally))
        label = image if label is None else label
        noise = self.noise_std(self._all_coil_variance(coils)) if self.gives_noise else None
        return Example(image[None], label[None], coils.mask[None], noise=noise)

    def noise_std(self, complex_variance: np.ndarray) -> np.ndarray | None:
        """Return an example's `noise`, σ = √(variance / 2) as (1, rows, columns), or None if it is not wanted."""
        return np.sqrt(np.maximum(complex_variance, 0) / 2)[None] if self.gives_noise else None

    def _all_coil_variance(self, coils: CoilSlice) -> np.ndarray:
        """Return the complex noise variance of the all-coil image. For the paper's combination that is sᴴΨs."""
        if self.combines_optimally:
            return coils.unfolding().variance
        every_coil = np.arange(len(coils.maps))
        return noise_moments(coils.maps, coils.covariance, every_coil, every_coil).variance_j

    def mask_pixels(self, batch: Example, step: int, rng: np.random.Generator) -> Example:
        """Replace the pixels of a normalised batch that the network must not see. Most methods hide none."""
        return batch

    def loss(self, network: Forward, batch: Batch) -> torch.Tensor:
        """Return the mean of |gain·f(input) − label|² inside the mask."""
        error = batch["gain"] * network(batch["input"]) - batch["label"]
        return masked_mean(error**2, batch["weight"])
