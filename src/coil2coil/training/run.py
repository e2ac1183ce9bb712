"""One training run, from prepared scans to a model file."""

import copy
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from lightning_fabric import Fabric

from coil2coil import __version__
from coil2coil.denoising.model import load_model
from coil2coil.denoising.neighbours import usable_neighbours
from coil2coil.errors import InputError, parsing
from coil2coil.files import atomic_write, remove_partials
from coil2coil.training import defaults, migrations, optimisation
from coil2coil.training.checkpoint import History, Point, other_run_message, read_metadata, read_tensors
from coil2coil.training.data.batches import Batches
from coil2coil.training.data.cache import PreparedScans, ProcessGroup
from coil2coil.training.data.cache_entry import CachedScan
from coil2coil.training.data.split import Split, split, split_repeats
from coil2coil.training.distributed import launch, process_group
from coil2coil.training.export import export
from coil2coil.training.loop import TrainingConfig, fit
from coil2coil.training.loss_plot import plot_history
from coil2coil.training.methods import Method, build_method
from coil2coil.training.networks.unet import UNet
from coil2coil.training.noise_supervision import with_noise_supervision
from coil2coil.training.options import REPEATS_METHOD, TrainingOptions
from coil2coil.training.replay import with_replay
from coil2coil.training.starting_point import StartingPoint, starting_point
from coil2coil.training.validation import Validation

PAPER_EPOCHS = 100
REPLAY_SHARE = 0.5
"""The number of generated patches that replay adds to a batch, for each of the site's own."""
REPEATS_AVERAGE_STEPS = 100
"""Repeats give the same pairs in every epoch, so a long run learns their noise by heart, and its best weights come
early, while the learning rate is still high. They are therefore validated twice as often, and averaged over this many
steps, which does for them what lowering the rate does for the last ones."""

log = logging.getLogger("coil2coil")

Progress = Callable[[str, float], None]
"""Takes a line about what is going on, and the share of that which is done."""


@dataclass(frozen=True)
class TrainingResult:
    """What a training run wrote, and how well its model does on the held-out data.

    Attributes:
        model: The ONNX file.
        plot: A picture of the training loss and the held-out gain over the run.
        start_gain_db: The gain on the held-out data before the first step.
        gain_db: The gain of the written model on the same data.
        held_out_by: The unit that was held out: "scan", "slice" or "region". For repeats it may be "region and slice".
        steps: The number of steps that were taken.
        kept_start: Whether training found nothing better than its starting weights, so that those were written.
        is_first_process: Whether this process wrote the files. Of several that train together, only one does.
    """

    model: Path
    plot: Path
    start_gain_db: float
    gain_db: float
    held_out_by: str
    steps: int
    kept_start: bool
    is_first_process: bool


@dataclass(frozen=True)
class _Length:
    """The limits on a run, of which one may be infinite."""

    seconds: float
    epochs: float


def run(
    prepare: Callable[[ProcessGroup], PreparedScans],
    output: Path,
    options: TrainingOptions,
    *,
    minutes: float | None,
    epochs: int | None,
    device: str,
    overwrite: bool,
    progress: Progress,
) -> TrainingResult:
    """Train a model and write it, resuming from the checkpoint beside `output` if there is one.

    `prepare` calibrates the scans. That is slow, so it is called only once all else has been checked. The other
    arguments are those of `coil2coil.train`.
    """
    plot = output.with_suffix(".loss.png")
    checkpoint = output.with_suffix(".checkpoint")
    length = _check_length(options, minutes, epochs)
    _check_output(output, [] if checkpoint.exists() else [plot], overwrite)
    options = _keep_to_stored_ssdn(options, checkpoint)
    method = build_method(options.method_name, complex=options.complex)
    if options.start_file and output.exists() and options.start_file.exists() and output.samefile(options.start_file):
        raise InputError(f"{output} is the model to start from; give the output another name")
    starting_point(options, has_neighbours=False)  # This refuses a network that does not suit the method.
    fabric = launch(device)
    if fabric.is_global_zero:
        remove_partials([output, plot, checkpoint])

    scans = sorted(prepare(process_group(fabric)).scans, key=lambda scan: scan.key)
    for scan in scans:
        method.check(scan)
    has_repeats = options.method_name == REPEATS_METHOD
    split_scans = split_repeats if has_repeats else split
    data = split_scans(scans, np.random.default_rng(options.seed))
    start = _resumed_starting_point(options, scans, checkpoint)
    config = _configure(options, method, start, scans, data, length, checkpoint, fabric)

    def report(share: float, history: History) -> None:
        if fabric.is_global_zero:
            progress(f"training, step {history.step}, held-out gain {history.gains[-1].value:.2f} dB", share)

    state = fit(fabric, start.network, optimisation.build_optimiser(options, start.network), config, report)

    gains = state.history.gains
    takes_best = options.start_file is not None or has_repeats
    chosen = max(gains, key=lambda point: point.value) if takes_best else gains[-1]
    if fabric.is_global_zero:
        card = _model_card(options, start, data, gains[0], chosen, fabric)
        plot_history(state.history, plot)
        with atomic_write(output, overwrite=overwrite) as stream:
            stream.write(export(state.best if takes_best else state.network, start.normalisation, card))
        checkpoint.unlink()
    fabric.barrier()
    return TrainingResult(
        model=output,
        plot=plot,
        start_gain_db=gains[0].value,
        gain_db=chosen.value,
        held_out_by=data.unit,
        steps=state.history.step,
        kept_start=chosen.step == 0,
        is_first_process=fabric.is_global_zero,
    )


def _check_length(options: TrainingOptions, minutes: float | None, epochs: int | None) -> _Length:
    if not all(limit is None or 0 < limit < math.inf for limit in (minutes, epochs)):
        raise InputError("`minutes` and `epochs` must be above 0")
    if minutes is None and epochs is None:
        if options.is_paper:
            epochs = PAPER_EPOCHS
        else:
            minutes = defaults.MINUTES
    return _Length(seconds=60 * (minutes or math.inf), epochs=epochs or math.inf)


def _check_output(output: Path, others: Sequence[Path], overwrite: bool) -> None:
    if output.suffix != ".onnx" or output.is_dir():
        raise InputError(f"the output is one model file; give it a name that ends in .onnx, not {output}")
    for path in (output, *others):
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists; choose another name, or pass `overwrite=True`")


def _keep_to_stored_ssdn(options: TrainingOptions, checkpoint: Path) -> TrainingOptions:
    """Let the method "ssdn" go on with a model or checkpoint of "ssdn-local", which earlier releases called "ssdn"."""
    if options.method != migrations.SSDN:
        return options
    if options.start_file:
        is_local = migrations.model_is_of_ssdn_local(load_model(options.start_file).info)
    else:
        is_local = checkpoint.exists() and migrations.checkpoint_is_of_ssdn_local(read_metadata(checkpoint))
    if not is_local:
        return options
    log.warning("%s holds the network of ssdn-local, so training goes on with that", options.start_file or checkpoint)
    return replace(options, method=migrations.SSDN_LOCAL)


def _resumed_starting_point(options: TrainingOptions, scans: Sequence[CachedScan], checkpoint: Path) -> StartingPoint:
    """Return the run's starting point, even if an upgrade has since changed the U-Net's shape or the bundled model.

    The former bundled model's weights are then gone. The checkpoint's best weights stand in for them as the teacher
    for replay, since replay has so far held them to that model's behaviour.
    """
    has_neighbours = any(scan.n_slices > 1 and usable_neighbours(scan.voxel_size, 1) for scan in scans)
    start = starting_point(options, has_neighbours)
    if not checkpoint.exists():
        return start
    if options.start_file is None and isinstance(start.network, UNet):
        fields = migrations.stored_start(read_metadata(checkpoint))
        if fields is None:
            return starting_point(replace(options, network=migrations.UNET_OF_FORMAT_1), has_neighbours)
        return StartingPoint.from_fields(fields) if fields["origin"] == start.origin else start
    if not options.starts_from_bundled:
        return start
    stored = migrations.bundled_start(read_metadata(checkpoint))
    if stored is None or stored == start.fields():
        return start
    start = StartingPoint.from_fields(stored)
    with parsing(other_run_message(checkpoint)):
        start.network.load_state_dict(read_tensors(checkpoint)["best"])
    return start


def _configure(
    options: TrainingOptions,
    method: Method,
    start: StartingPoint,
    scans: Sequence[CachedScan],
    data: Split,
    length: _Length,
    checkpoint: Path,
    fabric: Fabric,
) -> TrainingConfig:
    """Put together the batches, the loss, the schedule and the validation for the loop."""
    has_repeats = options.method_name == REPEATS_METHOD
    method.adapt_to(start.network)
    method.gives_noise = start.learns_noise_level
    batches = Batches(
        data.training, method, start.batching(options), options.seed, fabric.global_rank, fabric.world_size
    )
    # Only the first process validates, so only it should load the held-out data.
    validation = cache(lambda: Validation(data.held_out, are_repeats=has_repeats))
    identity = options.fields() | {
        "bundled": options.starts_from_bundled,
        "start": start.fields(),
        "scans": [scan.key for scan in scans],
    }
    config = TrainingConfig(
        batches=batches,
        loss=with_noise_supervision(method.loss) if method.gives_noise else method.loss,
        learning_rate=partial(optimisation.learning_rate, options, batches.steps_per_epoch),
        validate=lambda network: validation().gain(export(network, start.normalisation, {})),
        checkpoint=checkpoint,
        identity=identity,
        steps=length.epochs * batches.steps_per_epoch,
        seconds=length.seconds,
        max_gradient_norm=optimisation.max_gradient(options),
    )
    if has_repeats:
        config = replace(config, n_validations=2 * config.n_validations, average_steps=REPEATS_AVERAGE_STEPS)
    if options.uses_replay and start.normalisation == "scale":
        teacher = copy.deepcopy(start.network)
        n_replayed = math.ceil(options.batch_size * REPLAY_SHARE)
        config = with_replay(config, teacher, data.training, n_replayed, [options.seed, fabric.global_rank])
    return config


def _model_card(
    options: TrainingOptions, start: StartingPoint, data: Split, first: Point, chosen: Point, fabric: Fabric
) -> dict[str, object]:
    """Describe how a model was trained. `first` and `chosen` are the held-out gains of its start and of itself."""
    n_slices = sum(len(part.indices) for part in data.training)
    card: dict[str, object] = {
        "made_by": f"coil2coil {__version__}",
        "method": f"{options.method_name}, with the paper's preset" if options.is_paper else options.method_name,
        "started_from": start.origin,
        "data": f"{n_slices} slices of {len(data.training)} volumes",
        "training": f"{chosen.step} steps of {options.batch_size * fabric.world_size} on {fabric.device.type}",
        "seed": options.seed,
        "held-out gain": f"{chosen.value:.2f} dB, from {first.value:.2f} dB; split by {data.unit}",
    }
    if start.credits:
        card["credits"] = start.credits
    return card
