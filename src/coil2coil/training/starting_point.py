"""The network that a run begins with: a new one, or one that is read from a model file."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from coil2coil.denoising.info import Normalisation
from coil2coil.errors import InputError
from coil2coil.training.data.batches import PATCH_SIDE, Batching
from coil2coil.training.export import load_network
from coil2coil.training.methods import Method, build_method
from coil2coil.training.networks import Network, build_network, network_name
from coil2coil.training.networks.choices import NETWORK_CHOICES
from coil2coil.training.options import FINE_TUNING_METHODS, FROM_SCRATCH, TrainingOptions

N_NEIGHBOURS = 3
"""The number of slices on each side that a new U-Net draws on, where the scans have related slices."""
THIN_SHARE = 0.4
"""The share of examples with fewer neighbours while the noise map is learned, lest it read low in thin stacks."""
HASH_DIGITS = 12
"""The number of hexadecimal digits of its SHA-256 by which a starting model is named."""


@dataclass(frozen=True)
class StartingPoint:
    """The network that a run begins with.

    Attributes:
        network: The network, with its first weights.
        normalisation: How its inputs are scaled.
        origin: "scratch", or the name of the model that it was read from.
        credits: That model's credits for its training data, which the new model inherits.
    """

    network: Network
    normalisation: Normalisation
    origin: str
    credits: str | None = None

    def __post_init__(self) -> None:
        # The line finder is frozen. It learned from planted lines, which a site's scans lack.
        for name, weight in self.network.named_parameters():
            weight.requires_grad_(not name.startswith("lines."))

    @property
    def learns_noise_level(self) -> bool:
        """Whether the network's estimate of σ is trained against the truth. A fine-tuned model has it already."""
        return self.origin == FROM_SCRATCH and self.network.gives_noise

    def fields(self) -> dict[str, Any]:
        """Return all but the weights, as a checkpoint stores it."""
        return {
            "network": network_name(self.network),
            "config": json.loads(json.dumps(self.network.config)),  # Tuples become lists, as they are read back.
            "normalisation": self.normalisation,
            "origin": self.origin,
            "credits": self.credits,
        }

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "StartingPoint":
        """Rebuild a starting point from its `fields`, with random weights."""
        network = build_network(fields["network"], fields["config"])
        return cls(network, fields["normalisation"], fields["origin"], fields["credits"])

    def batching(self, options: TrainingOptions) -> Batching:
        """Return the form of the batches for this network. The paper's preset takes whole slices, and not patches."""
        return Batching(
            batch_size=options.batch_size,
            patch=None if options.is_paper else PATCH_SIDE,
            neighbours=self.network.neighbours,
            normalisation=self.normalisation,
            size_multiple=self.network.size_multiple,
            thin_share=THIN_SHARE if self.learns_noise_level else 0.0,
        )


def starting_point(options: TrainingOptions, has_neighbours: bool) -> StartingPoint:
    """Build or read the network that the options ask for. Raise InputError if their method cannot train it.

    Args:
        has_neighbours: Whether any of the training scans has slices that are close enough to be related.
    """
    method = build_method(options.method_name, complex=options.complex)
    if options.start_file:
        return _from_model_file(options.start_file, options, method)
    return _from_scratch(options, method, has_neighbours)


def _from_model_file(path: Path, options: TrainingOptions, method: Method) -> StartingPoint:
    network, info = load_network(path, for_training=True)
    if info.complex and not options.complex:
        raise InputError(f"{path} is a complex model; add `complex=True`")
    if options.complex and not info.complex:
        raise InputError(
            f"{path} is a magnitude model; with `complex=True`, start from scratch or from a complex model"
        )
    if not method.can_fine_tune(info):
        raise InputError(f"the method {options.method_name} cannot train the network in {path}; leave out `start`")
    origin = f"model {hashlib.sha256(path.read_bytes()).hexdigest()[:HASH_DIGITS]}"
    return StartingPoint(network, info.normalisation, origin, info.card.get("credits"))


def _from_scratch(options: TrainingOptions, method: Method, has_neighbours: bool) -> StartingPoint:
    default_name = method.paper_network if options.is_paper else method.default_network
    choice = NETWORK_CHOICES[options.network or default_name]
    if choice.kind not in method.network_kinds:
        suited = ", ".join(name for name, other in NETWORK_CHOICES.items() if other.kind in method.network_kinds)
        raise InputError(f"the method {options.method_name} cannot train {options.network}; choose from {suited}")
    config = {**choice.config, **method.network_settings, "complex": options.complex}
    if choice.kind == "unet" and has_neighbours and options.method_name in FINE_TUNING_METHODS and not options.is_paper:
        config["neighbours"] = N_NEIGHBOURS
    if config.get("gives_noise"):  # Only an estimate that is trained against the truth may be shown to users.
        config["gives_noise"] = method.can_give_noise and not options.is_paper
    with torch.random.fork_rng([]):
        torch.manual_seed(options.seed)
        network = build_network(choice.kind, config)
    normalisation = method.normalisation or ("standardise" if options.is_paper else "scale")
    return StartingPoint(network, normalisation, FROM_SCRATCH)
