"""The state of an unfinished run, as a safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from coil2coil.training.networks import Network

FORMAT_VERSION = 1


@dataclass
class History:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    losses: list[tuple[int, float]] = field(default_factory=list)
    """The step, and the mean training loss since the entry before."""
    gains: list[tuple[int, float]] = field(default_factory=list)
    """The step, and the gain in dB on held-out data."""


@dataclass
class State:
    network: Network
    best: Network
    """The weights with the highest held-out gain so far."""
    optimiser: torch.optim.Optimizer
    history: History

    def save(self, path: Path, identity: str) -> None:
        """`identity` names the data and settings that the run belongs to."""
        parts = {"network": self.network.state_dict(), "best": self.best.state_dict()}
        parts |= {str(index): state for index, state in self.optimiser.state_dict()["state"].items()}
        tensors = {f"{part}/{name}": t.cpu().contiguous() for part, held in parts.items() for name, t in held.items()}
        about = {"format_version": FORMAT_VERSION, "identity": identity, "history": asdict(self.history)}
        with atomic_write(path) as stream:
            stream.write(safetensors.torch.save(tensors, {"coil2coil": json.dumps(about)}))

    def restore(self, path: Path, identity: str) -> None:
        parts: dict[str, dict[str, torch.Tensor]] = {}
        try:
            with safetensors.safe_open(path, "pt") as source:
                about = json.loads(source.metadata()["coil2coil"])
                for key in source.keys():  # noqa: SIM118
                    part, name = key.split("/")
                    parts.setdefault(part, {})[name] = source.get_tensor(key).clone()
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged or not a checkpoint; delete it to start afresh") from error
        if about["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a later release; upgrade coil2coil")
        if about["identity"] != identity:
            raise InputError(f"{path} is from a run with other data or settings; repeat that command, or delete it")
        self.network.load_state_dict(parts.pop("network"))
        self.best.load_state_dict(parts.pop("best"))
        moments = {int(index): state for index, state in parts.items()}
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": moments})
        self.history = History(**about["history"])
