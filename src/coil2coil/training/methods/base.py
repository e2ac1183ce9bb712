"""What every training method provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType

import numpy as np
import torch

from coil2coil.coils.slices import CoilSlice
from coil2coil.denoising.info import Normalisation
from coil2coil.training.cached import CachedScan
from coil2coil.training.examples import Example
from coil2coil.training.loop import Batch, Forward
from coil2coil.training.networks import Network


def masked_mean(values: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return (values * weight).mean(1, keepdim=True).sum() / weight.sum().clamp(min=1)


class Method(ABC):
    """One objective: how a slice becomes an example, and how a batch of examples becomes a loss."""

    can_be_complex = False
    default_network, paper_network = "unet", "dncnn5"
    networks: tuple[str, ...] = ("unet", "dncnn")
    """The kinds of network that it can train."""
    network_settings: Mapping[str, object] = MappingProxyType({})
    """What it needs in the network's configuration."""
    normalisation: Normalisation | None = None
    """The one that it needs, if any."""
    optimal = True
    """Whether the baselines combine the coils as `denoise` does, or as the paper does."""

    def __init__(self, *, complex: bool = False) -> None:
        self.complex = complex

    def all_coil_example(self, coils: CoilSlice, label: np.ndarray | None = None) -> Example:
        """The magnitude of all the coils combined, which without a `label` is its own."""
        image = np.abs(coils.combined(optimal=self.optimal))
        return Example(image[None], (image if label is None else label)[None], coils.mask[None])

    def suit(self, network: Network) -> "Method":
        """This method, with the settings that are best for `network`."""
        return self

    def check(self, scan: CachedScan) -> None:
        """Raise InputError where the scan lacks what the method needs."""
        self.example(scan, int(np.argmax(scan.usable)), np.random.default_rng(0))

    @abstractmethod
    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        """One whole slice, in the scan's own units. Raises InputError where the scan lacks what the method needs."""

    def hide(self, batch: Example, step: int, rng: np.random.Generator) -> Example:
        """A finished, normalised batch with the pixels replaced that the network must not see."""
        return batch

    def loss(self, network: Forward, batch: Batch) -> torch.Tensor:
        """The mean of |gain·f(input) − label|² inside the mask."""
        return masked_mean((batch["gain"] * network(batch["input"]) - batch["label"]) ** 2, batch["weight"])
