"""The state of an unfinished run, as a safetensors file."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from coil2coil.errors import InputError, parsing
from coil2coil.files import atomic_write
from coil2coil.training.networks import Network

FORMAT_VERSION = 2
FORMAT_1_BUNDLED = {
    "origin": "model 3b9586d72866",
    "network": "unet",
    "config": {"neighbours": 3},
    "normalisation": "scale",
    "credits": "those of the model bundled with coil2coil 0.2.0",
}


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
    average: Network | None = None
    """A moving average of the weights, where the run keeps one."""

    def save(self, path: Path, run: dict[str, Any]) -> None:
        """`run` names, in plain values, the data and settings that the state belongs to."""
        parts = {"network": self.network.state_dict(), "best": self.best.state_dict()}
        if self.average:
            parts["average"] = self.average.state_dict()
        parts |= {str(index): state for index, state in self.optimiser.state_dict()["state"].items()}
        tensors = {f"{part}/{name}": t.cpu().contiguous() for part, held in parts.items() for name, t in held.items()}
        about = {"format_version": FORMAT_VERSION, "run": run, "history": asdict(self.history)}
        with atomic_write(path) as stream:
            stream.write(safetensors.torch.save(tensors, {"coil2coil": json.dumps(about)}))

    def restore(self, path: Path, run: dict[str, Any]) -> None:
        about = read_about(path)
        if not (about["run"] == run if "run" in about else about.get("identity") == _format_1_identity(run)):
            raise InputError(f"{path} is from a run with other data or settings; repeat that command, or delete it")
        parts = read_tensors(path)
        self.network.load_state_dict(parts.pop("network"))
        self.best.load_state_dict(parts.pop("best"))
        if self.average:
            self.average.load_state_dict(parts.pop("average"))
        moments = {int(index): state for index, state in parts.items()}
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": moments})
        self.history = History(**about["history"])


def read_tensors(path: Path) -> dict[str, dict[str, torch.Tensor]]:
    """The weights of "network", "best" and perhaps "average", and the optimiser's state for each numbered parameter."""
    parts: dict[str, dict[str, torch.Tensor]] = {}
    for key, tensor in safetensors.torch.load(path.read_bytes()).items():
        part, name = key.split("/")
        parts.setdefault(part, {})[name] = tensor.clone()
    return parts


def read_about(path: Path) -> dict[str, Any]:
    with parsing(f"{path} is damaged or not a checkpoint; delete it to start afresh"):
        with safetensors.safe_open(path, "pt") as source:
            about = json.loads(source.metadata()["coil2coil"])
        if about["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a later release; upgrade coil2coil")
    return about


def bundled_start(path: Path) -> dict[str, Any] | None:
    """Which bundled model a run began from, if any. It goes on from that one, whatever is bundled by now."""
    about = read_about(path)
    run = about.get("run", {"bundled": True, "start": FORMAT_1_BUNDLED})  # or else its identity will not match
    return run["start"] if run.get("bundled") else None


def _format_1_identity(run: dict[str, Any]) -> str:
    """Format 1 kept only a hash of this text, or the name of one of the paper's runs."""
    if "name" in run:
        return run["name"]
    text = (
        "(Recipe(method={method!r}, preset={preset!r}, network={network!r}, start=None, complex={complex!r}, "
        "seed={seed!r}, learning_rate={learning_rate!r}, batch_size={batch_size!r}), {start[origin]!r}, {scans!r})"
    )
    return hashlib.sha256(text.format(**run).encode()).hexdigest()
