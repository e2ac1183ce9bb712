"""What every training method provides."""

from abc import ABC, abstractmethod

import numpy as np
import torch

from coil2coil.raw.cached import CachedScan
from coil2coil.training.examples import Example
from coil2coil.training.loop import Batch


def masked_mean(values: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return (values * weight).mean(1, keepdim=True).sum() / weight.sum().clamp(min=1)


class Method(ABC):
    """One objective: how a slice becomes an example, and how a batch of examples becomes a loss."""

    can_be_complex = False

    def __init__(self, *, complex: bool = False) -> None:
        self.complex = complex

    def check(self, scan: CachedScan) -> None:
        """Raise InputError where the scan lacks what the method needs."""
        self.example(scan, int(np.argmax(scan.usable)), np.random.default_rng(0))

    @abstractmethod
    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        """One whole slice, in the scan's own units. Raises InputError where the scan lacks what the method needs."""

    def loss(self, network: torch.nn.Module, batch: Batch) -> torch.Tensor:
        """The mean of |gain·f(input) − label|² inside the mask."""
        return masked_mean((batch["gain"] * network(batch["input"]) - batch["label"]) ** 2, batch["weight"])
