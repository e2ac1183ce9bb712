"""One training run, from scans to a model file."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from coil2coil import __version__
from coil2coil.denoising.model import BUNDLED_MODEL
from coil2coil.denoising.neighbours import reach
from coil2coil.errors import InputError, parsing
from coil2coil.files import atomic_write
from coil2coil.training import recipe as recipes
from coil2coil.training.batches import Batches
from coil2coil.training.cache import Prepared, Team
from coil2coil.training.checkpoint import bundled_start, read_tensors
from coil2coil.training.cluster import launch, team
from coil2coil.training.export import export
from coil2coil.training.loop import Course, fit
from coil2coil.training.methods import build_method
from coil2coil.training.networks import Network
from coil2coil.training.plot import plot_history
from coil2coil.training.replay import with_replay
from coil2coil.training.split import split, split_repeats
from coil2coil.training.validation import RepeatValidation, Validation

DEFAULT_MINUTES = 10
PAPER_EPOCHS = 100
REPEATS_AVERAGE_STEPS = 100
"""Repeats give the same pairs in every epoch, so a long run learns their noise by heart, and its best weights come
early, while the learning rate is still high. They are therefore validated twice as often, and averaged over this many
steps, which does for them what lowering the rate does for the last ones."""

Progress = Callable[[str, float], None]
"""Takes a line about what is going on, and the share of that which is done."""


@dataclass(frozen=True)
class TrainingResult:
    model: Path
    plot: Path
    start_gain_db: float
    gain_db: float
    """The gain of the written model on the held-out data."""
    held_out_by: str
    steps: int
    kept_start: bool
    """Fine-tuning found nothing better than the model it began with, so that model's weights were written."""
    is_first_process: bool


def _check_length(recipe: recipes.Recipe, minutes: float | None, epochs: int | None) -> tuple[float, float]:
    """The limits in seconds and in epochs."""
    if not all(limit is None or 0 < limit < math.inf for limit in (minutes, epochs)):
        raise InputError("`minutes` and `epochs` must be above 0")
    if minutes is None and epochs is None:
        minutes, epochs = (None, PAPER_EPOCHS) if recipe.is_paper else (DEFAULT_MINUTES, None)
    return 60 * (minutes or math.inf), epochs or math.inf


def _check_output(output: Path, others: Sequence[Path], overwrite: bool) -> None:
    if output.suffix != ".onnx" or output.is_dir():
        raise InputError(f"the output is one model file; give it a name that ends in .onnx, not {output}")
    for path in (output, *others):
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists; choose another name, or pass `overwrite=True`")


def run(
    prepare: Callable[[Team], Prepared],
    output: Path,
    recipe: recipes.Recipe,
    *,
    minutes: float | None,
    epochs: int | None,
    device: str,
    overwrite: bool,
    progress: Progress,
) -> TrainingResult:
    """`prepare` is slow, so it is called once all else has been checked."""
    plot, checkpoint = output.with_suffix(".loss.png"), output.with_suffix(".checkpoint")
    seconds, most_epochs = _check_length(recipe, minutes, epochs)
    _check_output(output, [] if checkpoint.exists() else [plot], overwrite)
    method = build_method(recipe.method_name, complex=recipe.complex)
    if recipe.start_file and output.exists() and recipe.start_file.exists() and output.samefile(recipe.start_file):
        raise InputError(f"{output} is the model to start from; give the output another name")
    recipes.starting_point(recipe, has_neighbours=False)  # refuses a network that does not suit, before the slow work
    fabric = launch(device)

    scans = sorted(prepare(team(fabric)).scans, key=lambda scan: scan.key)
    for scan in scans:
        method.check(scan)
    has_repeats = recipe.method_name == recipes.REPEATS_METHOD
    parts = (split_repeats if has_repeats else split)(scans, np.random.default_rng(recipe.seed))
    start = recipes.starting_point(recipe, any(s.n_slices > 1 and reach(s.voxel_size, 1) for s in scans))
    earlier = bundled_start(checkpoint) if recipe.start_file == BUNDLED_MODEL and checkpoint.exists() else None
    if earlier and earlier != start.fields():
        # The model that the run began from is gone. Its best weights so far have kept that model's behaviour.
        start = recipes.Start.from_fields(earlier)
        with parsing(f"{checkpoint} is from a run with other data or settings; repeat that command, or delete it"):
            start.network.load_state_dict(read_tensors(checkpoint)["best"])
    teacher = copy.deepcopy(start.network) if recipe.replays and start.normalisation == "scale" else None
    batching = recipes.batching(recipe, start)
    batches = Batches(
        parts.training, method.suit(start.network), batching, recipe.seed, fabric.global_rank, fabric.world_size
    )
    validation = cache(lambda: (RepeatValidation if has_repeats else Validation)(parts.held_out))
    course = Course(
        batches=batches,
        loss=method.loss,
        rate=partial(recipes.learning_rate, recipe, batches.steps_per_epoch),
        validate=lambda network: validation().gain(export(network, start.normalisation, {})),
        checkpoint=checkpoint,
        run=recipe.fields()
        | {
            "bundled": recipe.start_file == BUNDLED_MODEL,
            "start": start.fields(),
            "scans": [scan.key for scan in scans],
        },
        steps=most_epochs * batches.steps_per_epoch,
        seconds=seconds,
        max_gradient=recipe.max_gradient,
    )
    if has_repeats:
        course = replace(course, validations=2 * course.validations, average_steps=REPEATS_AVERAGE_STEPS)
    if teacher:
        size = math.ceil(recipe.batch_size / 2)
        course = with_replay(course, teacher, parts.training, size, [recipe.seed, fabric.global_rank])
    say = progress if fabric.is_global_zero else lambda *_: None
    state = fit(
        fabric,
        start.network,
        recipes.optimiser(recipe, start.network),
        course,
        lambda share, history: say(
            f"training, step {history.step}, held-out gain {history.gains[-1][1]:.2f} dB", share
        ),
    )

    history = state.history
    takes_best = recipe.start_file is not None or has_repeats
    step, gain = max(history.gains, key=lambda entry: entry[1]) if takes_best else history.gains[-1]
    network: Network = state.best if takes_best else state.network
    if fabric.is_global_zero:
        card = {
            "made_by": f"coil2coil {__version__}",
            "method": recipe.method_name + (", with the paper's preset" if recipe.is_paper else ""),
            "started_from": start.origin,
            "data": f"{sum(len(part.indices) for part in parts.training)} slices of {len(parts.training)} volumes",
            "training": f"{step} steps of {recipe.batch_size * fabric.world_size} on {fabric.device.type}",
            "seed": recipe.seed,
            "held-out gain": f"{gain:.2f} dB, from {history.gains[0][1]:.2f} dB; split by {parts.by}",
            **({"credits": start.credits} if start.credits else {}),
        }
        plot_history(history, plot)
        with atomic_write(output, overwrite=overwrite) as stream:
            stream.write(export(network, start.normalisation, card))
        checkpoint.unlink()
    fabric.barrier()
    return TrainingResult(
        output,
        plot,
        history.gains[0][1],
        gain,
        parts.by,
        history.step,
        step == 0,
        fabric.is_global_zero,
    )
