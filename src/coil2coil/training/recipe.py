"""From the user's choices to a network, an optimiser and a schedule."""

import hashlib
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from coil2coil.denoising.info import Normalisation
from coil2coil.denoising.model import BUNDLED_MODEL, model_path
from coil2coil.errors import InputError
from coil2coil.training.batches import PATCH, Batching
from coil2coil.training.export import load_network
from coil2coil.training.methods import build_method
from coil2coil.training.networks import Network, build_network, network_name
from coil2coil.training.soap import Soap

DEFAULT_METHOD, REPEATS_METHOD = "c2c-null", "repeats"
OUR_METHODS = (DEFAULT_METHOD, REPEATS_METHOD)
"""These fine-tune the bundled model unasked, with replay, and draw on neighbouring slices."""
_SMALL = {"layers": 8, "features": 32, "batch_norm": False, "smooth_skip": True}
_FOLDED = _SMALL | {"layers": 7, "features": 48, "fold": 2}
NETWORK_CHOICES: dict[str, tuple[str, dict[str, Any]]] = {
    "unet": ("unet", {}),
    "dncnn5": ("dncnn", {"kernel": 5}),
    "dncnn3": ("dncnn", {"kernel": 3}),
    "dncnn5-small": ("dncnn", {"kernel": 5, **_SMALL}),
    "dncnn3-small": ("dncnn", {"kernel": 3, **_SMALL}),
    "dncnn5-tiny": ("dncnn", {"kernel": 5, **_SMALL, "features": 16}),
    "dncnn3-tiny": ("dncnn", {"kernel": 3, **_SMALL, "features": 16}),
    "dncnn5-folded": ("dncnn", {"kernel": 5, **_FOLDED}),
    "dncnn3-folded": ("dncnn", {"kernel": 3, **_FOLDED}),
    "ssdn": ("ssdn", {}),
    "ssdn-medium": ("ssdn", {"width": 16, "levels": 3}),
    "ssdn-small": ("ssdn", {"width": 12, "levels": 3}),
    "ssdn-tiny": ("ssdn", {"width": 8, "levels": 2}),
}
WARM_UP_STEPS = 30


@dataclass(frozen=True)
class Recipe:
    """All the choices that decide what a run computes, apart from its data and its length."""

    method: str | None = None
    preset: str | None = None
    network: str | None = None
    start: Path | str | None = None
    complex: bool = False
    seed: int = 0
    learning_rate: float | None = None
    batch_size: int = 8

    def __post_init__(self) -> None:
        if self.preset not in (None, "paper"):
            raise InputError(f"unknown preset {self.preset!r}; the only one is paper")
        if self.network not in (None, *NETWORK_CHOICES):
            raise InputError(f"unknown network {self.network!r}; choose from {', '.join(NETWORK_CHOICES)}")
        if self.start not in (None, "scratch") and (self.network or self.preset):
            raise InputError("`start` keeps that model's network; leave out `network` and `preset`")
        if self.complex and self.is_paper:
            raise InputError("the paper's preset works on magnitudes only; leave out `preset` or `complex`")
        if not 0 <= self.seed < 2**63:
            raise InputError("the seed must be a whole number from 0 to 2**63 - 1")
        if self.batch_size < 1 or not (self.learning_rate is None or 0 < self.learning_rate < math.inf):
            raise InputError("the batch size and the learning rate must be above 0")

    def fields(self) -> dict[str, Any]:
        """As a checkpoint stores them. These names are part of its format."""
        return {
            "method": self.method,
            "preset": self.preset,
            "network": self.network,
            "complex": self.complex,
            "seed": self.seed,
            "learning_rate": self.learning_rate,
            "batch_size": self.batch_size,
        }

    @property
    def is_paper(self) -> bool:
        return self.preset == "paper"

    @property
    def max_gradient(self) -> float | None:
        return None if self.is_paper else 1.0

    @property
    def method_name(self) -> str:
        return self.method or ("c2c" if self.is_paper else DEFAULT_METHOD)

    @property
    def replays(self) -> bool:
        return self.start_file is not None and self.method_name in OUR_METHODS and not self.complex

    @property
    def start_file(self) -> Path | None:
        """The model to fine-tune. Only our methods and the default network start from the bundled one unasked."""
        if self.start is not None:
            return None if self.start == "scratch" else model_path(self.start)
        is_default = self.method_name in OUR_METHODS and not (self.preset or self.network or self.complex)
        return BUNDLED_MODEL if is_default else None


@dataclass(frozen=True)
class Start:
    """The network that a run begins with."""

    network: Network
    normalisation: Normalisation
    origin: str
    credits: str | None = None

    def __post_init__(self) -> None:
        for name, weight in self.network.named_parameters():
            weight.requires_grad_(not name.startswith("lines."))  # it learned from planted lines, which a site lacks

    def fields(self) -> dict[str, Any]:
        """All but the weights, as a checkpoint stores it."""
        shape = {"network": network_name(self.network), "config": json.loads(json.dumps(self.network.config))}
        return shape | {"normalisation": self.normalisation, "origin": self.origin, "credits": self.credits}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Start":
        network = build_network(fields["network"], fields["config"])
        return cls(network, fields["normalisation"], fields["origin"], fields["credits"])


def starting_point(recipe: Recipe, has_neighbours: bool) -> Start:
    method = build_method(recipe.method_name, complex=recipe.complex)
    if path := recipe.start_file:
        network, info = load_network(path)
        if info.complex != recipe.complex:
            advice = (
                "add `complex=True`"
                if info.complex
                else "with `complex=True`, start from scratch or from a complex model"
            )
            raise InputError(f"{path} is a {'complex' if info.complex else 'magnitude'} model; {advice}")
        suits = info.network in method.networks and method.network_settings.items() <= info.config.items()
        if not suits or method.normalisation not in (None, info.normalisation):
            raise InputError(f"the method {recipe.method_name} cannot train the network in {path}; leave out `start`")
        origin = f"model {hashlib.sha256(path.read_bytes()).hexdigest()[:12]}"
        return Start(network, info.normalisation, origin, info.card.get("credits"))
    name, config = NETWORK_CHOICES[
        recipe.network or (method.paper_network if recipe.is_paper else method.default_network)
    ]
    if name not in method.networks:
        suited = ", ".join(choice for choice, (kind, _) in NETWORK_CHOICES.items() if kind in method.networks)
        raise InputError(f"the method {recipe.method_name} cannot train {recipe.network}; choose from {suited}")
    if name == "unet" and has_neighbours and recipe.method_name in OUR_METHODS and not recipe.is_paper:
        config = {**config, "neighbours": 3}
    with torch.random.fork_rng([]):
        torch.manual_seed(recipe.seed)
        network = build_network(name, {**config, **method.network_settings, "complex": recipe.complex})
    return Start(network, method.normalisation or ("standardise" if recipe.is_paper else "scale"), "scratch")


def batching(recipe: Recipe, start: Start) -> Batching:
    patch, network = None if recipe.is_paper else PATCH, start.network
    return Batching(recipe.batch_size, patch, network.neighbours, start.normalisation, network.size_multiple)


def peak_rate(recipe: Recipe) -> float:
    return recipe.learning_rate or (1e-4 if recipe.is_paper else 5e-4 if recipe.start_file else 3e-3)


def optimiser(recipe: Recipe, network: Network) -> torch.optim.Optimizer:
    return (torch.optim.Adam if recipe.is_paper else Soap)(network.parameters(), lr=peak_rate(recipe))


def learning_rate(recipe: Recipe, steps_per_epoch: int, step: int, share: float) -> float:
    """The paper's falls by 13% an epoch. Ours warms up, holds, and then falls to zero at the end of the run."""
    if recipe.is_paper:
        return peak_rate(recipe) * 0.87 ** (step // steps_per_epoch)
    return peak_rate(recipe) * min((step + 1) / WARM_UP_STEPS, 1, (1 - share) / 0.7)
