"""Training and scoring one run, with the methods, batches and loop of `coil2coil train`, for a counted length."""

import math
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from coil2coil.allocation import tune_allocation
from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from coil2coil.training import optimisation
from coil2coil.training.data.batches import Batches
from coil2coil.training.data.split import ScanPart
from coil2coil.training.distributed import launch
from coil2coil.training.export import export, load_network
from coil2coil.training.loop import TrainingConfig, fit
from coil2coil.training.methods import Method, build_method, n2same
from coil2coil.training.networks import Network
from coil2coil.training.options import TrainingOptions
from coil2coil.training.starting_point import starting_point
from experiments.paper.ablation_ladder import LadderMethod, Rung
from experiments.paper.budgets import Budget
from experiments.paper.design import UNSEEN_CONTRAST, Run, Subset, Test, Variant
from experiments.paper.prepared_volumes import Volume
from experiments.paper.results import RunRecord
from experiments.paper.scoring import load_network_alone, score

NETWORK_OF_RUN_NAME = {"unet": "unet-small"}
"""The experiments' U-Net has no noise output, so that it is trained on the same loss as the other networks."""
VOLUMES_PER_FEW = 20
"""Transfer learning is given one in this many of the unseen contrast's training volumes, and at least one."""


def model_file(folder: Path, run: Run) -> Path:
    return folder / f"{run}.onnx"


def checkpoint_file(folder: Path, run: Run) -> Path:
    return folder / f"{run}.checkpoint"


def _training_parts(run: Run, volumes: list[Volume]) -> list[ScanPart]:
    """Return the slices with tissue of the volumes that a run is given."""
    if run.volumes is Subset.SEEN:
        volumes = [volume for volume in volumes if volume.contrast != UNSEEN_CONTRAST]
    elif run.volumes is Subset.FEW:
        unseen = [volume for volume in volumes if volume.contrast == UNSEEN_CONTRAST]
        volumes = unseen[: math.ceil(len(unseen) / VOLUMES_PER_FEW)]
    parts = []
    for volume in volumes:
        if indices := tuple(index for index in range(volume.n_slices) if volume.scan.usable[index]):
            parts.append(ScanPart(volume.scan, indices))
    if not parts:
        raise InputError(f"no slices to train {run} on; the scans must hold {UNSEEN_CONTRAST} and another contrast")
    return parts


def _method(run: Run, network: Network) -> Method:
    """Return a run's method. Unless its variant says otherwise, the coils are combined as in the paper."""
    if isinstance(run.variant, Rung):
        return LadderMethod(run.variant)
    method = build_method(run.method, complex=False)
    method.adapt_to(network)
    method.combines_optimally = run.variant is Variant.OPTIMAL
    if run.variant is Variant.PUBLISHED_WEIGHT:
        method.fixed_weight = n2same.PUBLISHED_WEIGHT
    return method


def train_and_score(
    run: Run, budget: Budget, rate: float, volumes: list[Volume], tests: dict[Test, list[Volume]], folder: Path
) -> tuple[Run, RunRecord]:
    """Train a run's model, or resume it, and score its last weights.

    The checkpoint stays until the caller has saved the record, so that no stop costs a finished run.

    Args:
        rate: The peak learning rate.
        volumes: The training volumes.
        tests: The volumes of each test.
        folder: Where the model and its checkpoint are written.

    Returns:
        The run itself, since runs finish in any order, and its record.
    """
    tune_allocation()
    options = TrainingOptions(
        method=run.method,
        preset=budget.preset,
        network=NETWORK_OF_RUN_NAME.get(run.network, run.network),
        seed=run.seed,
        learning_rate=rate,
        batch_size=budget.batch_size,
    )
    start = starting_point(options, has_neighbours=False)
    if run.variant is Variant.STANDARDISED:
        start = replace(start, normalisation="standardise")
    if run.start:
        earlier, _ = load_network(model_file(folder, run.start))
        start.network.load_state_dict(earlier.state_dict())
    method = _method(run, start.network)
    parts = _training_parts(run, volumes)
    batches = Batches(parts, method, start.batching(options), run.seed)
    full_length = budget.steps or budget.epochs * batches.steps_per_epoch
    config = TrainingConfig(
        batches=batches,
        loss=method.loss,
        learning_rate=partial(optimisation.learning_rate, options, batches.steps_per_epoch),
        validate=lambda _: 0.0,  # Every method is judged by its last weights.
        checkpoint=checkpoint_file(folder, run),
        identity={"name": f"{run} {rate}"},
        steps=math.ceil(full_length * run.share(budget)),
        max_gradient_norm=optimisation.max_gradient(options),
        bfloat16=not options.is_paper,
        clock=time.process_time,  # Other work on the machine must not count against the budget's hours.
    )
    optimiser = optimisation.build_optimiser(options, start.network)
    state = fit(launch("auto"), start.network, optimiser, config, progress=lambda *_: None)
    with atomic_write(model_file(folder, run)) as stream:
        stream.write(export(state.network, start.normalisation, {"method": run.method, "seed": run.seed}))
    denoise = load_network_alone(model_file(folder, run))
    return run, RunRecord(
        scores={str(test): score(scored, denoise, test) for test, scored in tests.items()},
        rate=rate,
        steps=state.history.step,
        seconds=round(state.history.seconds, 1),
        slices=sum(len(part.indices) for part in parts),
        parameters=sum(weight.numel() for weight in state.network.parameters()),
    )
