"""The training loop, for one process or many."""

import copy
import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning_fabric import Fabric

from coil2coil.errors import InputError
from coil2coil.training.checkpoint import History, Point, TrainingState
from coil2coil.training.data.examples import Example
from coil2coil.training.data.prefetch import prefetched
from coil2coil.training.distributed import has_bfloat16
from coil2coil.training.networks import Network

Batch = dict[str, torch.Tensor]
"""The arrays of a batched `Example`, by the names of its fields."""
Forward = Callable[..., Any]
"""A network's forward pass."""
Loss = Callable[[Forward, Batch], torch.Tensor]

N_LOSS_POINTS = 200
"""The number of points in the history of the training loss."""
AVERAGE_WARM_UP = 4
"""Early in a run, the moving average spans only one in this many of the steps so far, to forget the first weights."""
MAX_SHARE_BEFORE_LAST_STEP = 0.999
"""A validation never uses up a run's time. A step must follow it, so that the last one is of the last weights."""


@dataclass(frozen=True)
class TrainingConfig:
    """What to train on, how, and for how long. The run ends at whichever of `steps` and `seconds` comes first.

    Attributes:
        batches: Returns this process's batch for a step.
        loss: The objective.
        learning_rate: Returns the learning rate, given the step and the share of the run that is done.
        validate: Returns a network's gain in dB on held-out data.
        checkpoint: The file that the run is saved in, and resumed from.
        identity: The data and settings, as named plain values. A checkpoint of another run is refused.
        steps: The limit on the number of steps.
        seconds: The limit on the time.
        n_validations: The number of validations after the one at the start. The last is at the end.
        average_steps: If this is not 0, an exponential moving average of the weights with this time constant is
            validated in place of the weights themselves.
        checkpoint_seconds: The time between checkpoints.
        max_gradient_norm: The norm that the gradient is clipped to, if any.
        bfloat16: Whether to run the convolutions in 16 bits where the processor has them.
        clock: Returns the time in seconds, by which the run is measured.
    """

    batches: Callable[[int], Example]
    loss: Loss
    learning_rate: Callable[[int, float], float]
    validate: Callable[[Network], float]
    checkpoint: Path
    identity: dict[str, Any]
    steps: float = math.inf
    seconds: float = math.inf
    n_validations: int = 8
    average_steps: int = 0
    checkpoint_seconds: float = 10.0
    max_gradient_norm: float | None = 1.0
    bfloat16: bool = False
    clock: Callable[[], float] = time.monotonic

    def share_done(self, history: History) -> float:
        """Return the share of the run that is done, from 0 to 1."""
        return min(1.0, max(history.step / self.steps, history.seconds / self.seconds))


def fit(
    fabric: Fabric,
    network: Network,
    optimiser: torch.optim.Optimizer,
    config: TrainingConfig,
    progress: Callable[[float, History], None],
) -> TrainingState:
    """Train `network` in place, resuming from the checkpoint if there is one, and return the final state.

    `progress` is called after every step with the share of the run that is done, and the history.
    """
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    module, wrapped_optimiser = fabric.setup(network, optimiser)
    average = copy.deepcopy(network) if config.average_steps else None
    state = TrainingState(network, copy.deepcopy(network), optimiser, History(), average)
    if config.checkpoint.exists():
        state.restore(config.checkpoint, config.identity)
    trainer = _Trainer(fabric, module, wrapped_optimiser, state, config)
    trainer.train(progress)
    return state


@dataclass(frozen=True)
class _Trainer:
    """One process's part in a run. `module` and `optimiser` are Fabric's wrappers of those in `state`."""

    fabric: Fabric
    module: torch.nn.Module
    optimiser: torch.optim.Optimizer
    state: TrainingState
    config: TrainingConfig

    def train(self, progress: Callable[[float, History], None]) -> None:
        config, history = self.config, self.state.history
        losses = []
        saved_at = history.seconds
        share = config.share_done(history)
        with closing(prefetched(config.batches, history.step)) as batches:
            if not history.gains:
                self._validate()
            self.state.network.train()
            while share < 1:
                started = config.clock()
                losses.append(self._step(next(batches), config.learning_rate(history.step, share)))
                history.step += 1
                history.seconds += self._seconds_since(started)
                previous_share, share = share, config.share_done(history)
                if _passes_mark(previous_share, share, N_LOSS_POINTS):
                    history.losses.append(Point(history.step, sum(losses) / len(losses)))
                    losses.clear()
                if _passes_mark(previous_share, share, config.n_validations):
                    started = config.clock()
                    self._validate()
                    if share < 1:
                        seconds = history.seconds + self._seconds_since(started)
                        history.seconds = min(seconds, MAX_SHARE_BEFORE_LAST_STEP * config.seconds)
                is_due = share == 1 or history.seconds >= saved_at + config.checkpoint_seconds
                if is_due and self.fabric.is_global_zero:
                    self.state.save(config.checkpoint, config.identity)
                    saved_at = history.seconds
                progress(share, history)

    def _step(self, example: Example, learning_rate: float) -> float:
        """Take one step of the optimiser on a batch, and return its loss."""
        config, state, device = self.config, self.state, self.fabric.device
        batch = {name: torch.from_numpy(array).to(device) for name, array in example.arrays().items()}
        for group in state.optimiser.param_groups:
            group["lr"] = learning_rate
        self.optimiser.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=config.bfloat16 and has_bfloat16(device)):
            loss = config.loss(self.module, batch)
        self.fabric.backward(loss)
        norm = torch.nn.utils.clip_grad_norm_(state.network.parameters(), config.max_gradient_norm or math.inf)
        if not norm.isfinite():
            raise InputError("training diverged; lower `learning_rate`, and check the scans with `coil2coil inspect`")
        self.optimiser.step()
        if state.average:
            time_constant = min(config.average_steps, 1 + state.history.step / AVERAGE_WARM_UP)
            _update_average(state.average, state.network, 1 / time_constant)
        return loss.item()

    def _validate(self) -> None:
        """Have the first process measure the held-out gain, note it in all of them, and keep the best weights."""
        state = self.state
        validated = state.average or state.network
        gain = self.fabric.broadcast(self.config.validate(validated) if self.fabric.is_global_zero else 0.0)
        if all(gain > earlier.value for earlier in state.history.gains):
            state.best.load_state_dict(validated.state_dict())
        state.history.gains.append(Point(state.history.step, gain))

    def _seconds_since(self, started: float) -> float:
        """Read the first process's clock. All of them follow it, so that they stop at the same step."""
        return self.fabric.broadcast(self.config.clock() - started)


def _passes_mark(previous_share: float, share: float, n_marks: int) -> bool:
    """Say whether a step has passed one of `n_marks` evenly spaced marks, the last of which ends the run."""
    return int(share * n_marks) > int(previous_share * n_marks)


def _update_average(average: Network, network: Network, weight: float) -> None:
    """Set each average a to a + weight·(w − a), for the network's weight w. Integer counters are copied."""
    for own, new in zip(average.state_dict().values(), network.state_dict().values(), strict=True):
        own.copy_(own.lerp(new, weight) if own.is_floating_point() else new)
