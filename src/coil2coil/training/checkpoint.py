"""The state of an unfinished run, and the safetensors file that holds it.

docs/reference/model-file.md describes the format.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch

from coil2coil.errors import InputError, parsing
from coil2coil.files import atomic_write
from coil2coil.training import migrations
from coil2coil.training.networks import Network

METADATA_KEY = "coil2coil"


class Point(NamedTuple):
    """A value that was measured after a number of training steps."""

    step: int
    value: float


@dataclass
class History:
    """How far a run has come. A checkpoint stores these fields under their names.

    Attributes:
        step: The number of steps that are done.
        seconds: The time that they took, with their validations.
        losses: The mean training loss since the point before.
        gains: The gain in dB on held-out data.
    """

    step: int = 0
    seconds: float = 0.0
    losses: list[Point] = field(default_factory=list)
    gains: list[Point] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.losses = [Point(*pair) for pair in self.losses]  # JSON gives lists.
        self.gains = [Point(*pair) for pair in self.gains]


@dataclass
class TrainingState:
    """All that changes as a run trains.

    Attributes:
        network: The network that is being trained.
        best: A copy of the weights with the highest held-out gain so far.
        optimiser: The optimiser, with its moments.
        history: The run's progress.
        average: A moving average of the weights, if the run keeps one.
    """

    network: Network
    best: Network
    optimiser: torch.optim.Optimizer
    history: History
    average: Network | None = None

    def save(self, path: Path, run: dict[str, Any]) -> None:
        """Write a checkpoint. `run` names, in plain values, the data and settings that the state belongs to."""
        groups = {"network": self.network.state_dict(), "best": self.best.state_dict()}
        if self.average:
            groups["average"] = self.average.state_dict()
        for number, moments in self.optimiser.state_dict()["state"].items():
            groups[str(number)] = moments
        tensors = {
            f"{group}/{name}": tensor.cpu().contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        metadata = {"format_version": migrations.CHECKPOINT_FORMAT, "run": run, "history": asdict(self.history)}
        with atomic_write(path) as stream:
            stream.write(safetensors.torch.save(tensors, {METADATA_KEY: json.dumps(metadata)}))

    def restore(self, path: Path, run: dict[str, Any]) -> None:
        """Load a checkpoint into this state. Raise InputError if it belongs to another run than `run`."""
        metadata = read_metadata(path)
        if not migrations.is_same_run(metadata, run):
            raise InputError(other_run_message(path))
        groups = read_tensors(path)
        self.network.load_state_dict(groups.pop("network"))
        self.best.load_state_dict(groups.pop("best"))
        if self.average:
            self.average.load_state_dict(groups.pop("average"))
        moments = {int(number): members for number, members in groups.items()}
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": moments})
        self.history = History(**metadata["history"])


def other_run_message(path: Path) -> str:
    return f"{path} is from a run with other data or settings; repeat that command, or delete it"


def read_tensors(path: Path) -> dict[str, dict[str, torch.Tensor]]:
    """Return the weights under "network", "best" and perhaps "average", and each parameter's moments by its number."""
    groups: dict[str, dict[str, torch.Tensor]] = {}
    for key, tensor in safetensors.torch.load(path.read_bytes()).items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = tensor.clone()
    return groups


def read_metadata(path: Path) -> dict[str, Any]:
    """Return a checkpoint's metadata as it was stored. `migrations` interprets the earlier formats."""
    with parsing(f"{path} is damaged or not a checkpoint; delete it to start afresh"):
        with safetensors.safe_open(path, "pt") as source:
            metadata = json.loads(source.metadata()[METADATA_KEY])
        if metadata["format_version"] > migrations.CHECKPOINT_FORMAT:
            raise InputError(f"{path} was written by a later release; upgrade coil2coil")
    return metadata
