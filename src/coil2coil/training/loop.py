"""The training loop, for one process or many."""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning_fabric import Fabric

from coil2coil.errors import InputError
from coil2coil.training.checkpoint import History, State
from coil2coil.training.cluster import has_bfloat16
from coil2coil.training.examples import Example
from coil2coil.training.networks import Network
from coil2coil.training.prefetch import prefetched

Batch = dict[str, torch.Tensor]
Forward = Callable[..., Any]
Loss = Callable[[Forward, Batch], torch.Tensor]

LOSS_POINTS = 200


@dataclass(frozen=True)
class Course:
    """What to train on, and for how long. The run ends at whichever of `steps` and `seconds` comes first."""

    batches: Callable[[int], Example]
    """This process's batch for a step."""
    loss: Loss
    rate: Callable[[int, float], float]
    """The learning rate, from the step and the share of the run that is done."""
    validate: Callable[[Network], float]
    """The gain in dB on held-out data."""
    checkpoint: Path
    run: dict[str, Any]
    """The data and settings, as named plain values. A checkpoint of another run is refused."""
    steps: float = float("inf")
    seconds: float = float("inf")
    validations: int = 8
    average_steps: int = 0
    """If not 0, what is validated is an exponential moving average of the weights, with this time constant."""
    checkpoint_seconds: float = 10.0
    max_gradient: float | None = 1.0
    bfloat16: bool = False
    """Run the convolutions in 16 bits where the processor has them, which is about twice as fast."""

    def share(self, history: History) -> float:
        return min(1.0, max(history.step / self.steps, history.seconds / self.seconds))


def fit(
    fabric: Fabric,
    network: Network,
    optimiser: torch.optim.Optimizer,
    course: Course,
    progress: Callable[[float, History], None],
) -> State:
    """Train `network` in place, resuming from the course's checkpoint where there is one."""
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    module, stepper = fabric.setup(network, optimiser)
    state = State(
        network, copy.deepcopy(network), optimiser, History(), copy.deepcopy(network) if course.average_steps else None
    )
    if course.checkpoint.exists():
        state.restore(course.checkpoint, course.run)
    with closing(prefetched(course.batches, state.history.step)) as batches:
        _train(fabric, module, stepper, state, course, batches, progress)
    return state


def _follow(average: Network, network: Network, share: float) -> None:
    """Move the average's weights this share of the way to the network's. Counters are copied."""
    for own, new in zip(average.state_dict().values(), network.state_dict().values(), strict=True):
        own.copy_(own.lerp(new, share) if own.is_floating_point() else new)


def _train(
    fabric: Fabric,
    module: torch.nn.Module,
    stepper: torch.optim.Optimizer,
    state: State,
    course: Course,
    batches: Iterator[Example],
    progress: Callable[[float, History], None],
) -> None:
    network, history, validated = state.network, state.history, state.average or state.network

    def validate() -> None:
        gain = fabric.broadcast(course.validate(validated) if fabric.is_global_zero else 0.0)
        if all(gain > earlier for _, earlier in history.gains):
            state.best.load_state_dict(validated.state_dict())
        history.gains.append((history.step, gain))

    if not history.gains:
        validate()
    network.train()
    in_16_bits = course.bfloat16 and has_bfloat16(fabric.device)
    losses, saved, share = [], history.seconds, course.share(history)
    while share < 1:
        started = time.monotonic()
        arrays = next(batches).arrays()
        batch = {name: torch.from_numpy(array).to(fabric.device) for name, array in arrays.items()}
        for group in state.optimiser.param_groups:
            group["lr"] = course.rate(history.step, share)
        stepper.zero_grad()
        with torch.autocast(fabric.device.type, torch.bfloat16, enabled=in_16_bits):
            loss = course.loss(module, batch)
        fabric.backward(loss)
        norm = torch.nn.utils.clip_grad_norm_(network.parameters(), course.max_gradient or float("inf"))
        if not norm.isfinite():
            raise InputError("training diverged; lower `learning_rate`, and check the scans with `coil2coil inspect`")
        stepper.step()
        losses.append(loss.item())
        if state.average:
            _follow(state.average, network, 1 / min(course.average_steps, 1 + history.step / 4))

        # All processes follow the first one's clock, so that they stop together.
        history.step += 1
        history.seconds += fabric.broadcast(time.monotonic() - started)
        before, share = share, course.share(history)
        if int(share * LOSS_POINTS) > int(before * LOSS_POINTS):
            history.losses.append((history.step, sum(losses) / len(losses)))
            losses.clear()
        if int(share * course.validations) > int(before * course.validations):
            started = time.monotonic()
            validate()
            if share < 1:  # A last step must follow, so that the last validation is of the final weights.
                history.seconds = min(
                    history.seconds + fabric.broadcast(time.monotonic() - started), 0.999 * course.seconds
                )
        if fabric.is_global_zero and (share == 1 or history.seconds >= saved + course.checkpoint_seconds):
            state.save(course.checkpoint, course.run)
            saved = history.seconds
        progress(share, history)
