"""One run: the methods, batches, recipe and loop of `coil2coil train`, for a counted number of steps."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from coil2coil.training import optimisation
from coil2coil.training.batches import Batches
from coil2coil.training.cluster import launch
from coil2coil.training.export import export, load_network
from coil2coil.training.loop import Course, fit
from coil2coil.training.methods import build_method
from coil2coil.training.options import TrainingOptions
from coil2coil.training.split import Part
from coil2coil.training.starting_point import starting_point
from experiments.paper.budgets import Budget
from experiments.paper.design import UNSEEN, VARIANTS, Run, Test
from experiments.paper.ladder import RUNGS, Rung
from experiments.paper.scoring import denoiser, score
from experiments.paper.volumes import Volume


def model_file(folder: Path, run: Run) -> Path:
    return folder / f"{run}.onnx"


def training_parts(run: Run, volumes: list[Volume]) -> list[Part]:
    unseen = [volume for volume in volumes if volume.contrast == UNSEEN]
    seen = [volume for volume in volumes if volume.contrast != UNSEEN]
    chosen = {"all": volumes, "seen": seen, "few": unseen[: math.ceil(len(unseen) / 20)]}[run.volumes]
    parts = [Part(v.scan, tuple(i for i in range(v.n_slices) if v.scan.usable[i])) for v in chosen]
    if not (parts := [part for part in parts if part.indices]):
        raise InputError(f"no slices to train {run} on; the training scans must hold {UNSEEN} and another contrast")
    return parts


def execute(
    run: Run, budget: Budget, rate: float, volumes: list[Volume], tests: dict[Test, list[Volume]], folder: Path
) -> tuple[Run, dict]:
    """Train, or resume, into `folder`, and score. Returns the run with its entry in the results."""
    recipe = TrainingOptions(run.method, budget.preset, run.network, None, False, run.seed, rate, budget.batch_size)
    method, start = build_method(run.method, complex=False), starting_point(recipe, has_neighbours=False)
    method.adapt_to(start.network)
    vars(method).update({"combines_optimally": False} | VARIANTS.get(run.variant, {}))
    if run.variant in RUNGS:
        method = Rung(run.variant)
    if run.variant == "standardised":
        start = replace(start, normalisation="standardise")
    if run.start:
        start.network.load_state_dict(load_network(model_file(folder, run.start))[0].state_dict())
    parts = training_parts(run, volumes)
    batches = Batches(parts, method, start.batching(recipe), run.seed)
    steps = budget.steps or budget.epochs * batches.steps_per_epoch
    course = Course(
        batches,
        method.loss,
        partial(optimisation.learning_rate, recipe, batches.steps_per_epoch),
        validate=lambda _: 0.0,  # every method is judged by its last weights
        checkpoint=folder / f"{run}.checkpoint",
        run={"name": f"{run} {rate}"},
        steps=math.ceil(steps * run.share(budget)),
        max_gradient=optimisation.max_gradient(recipe),
        bfloat16=not recipe.is_paper,
    )
    state = fit(
        launch("auto"), start.network, optimisation.build_optimiser(recipe, start.network), course, lambda *_: None
    )
    with atomic_write(model_file(folder, run)) as stream:
        stream.write(export(state.network, start.normalisation, {"method": run.method, "seed": run.seed}))
    denoise = denoiser(model_file(folder, run))
    entry = {
        "rate": rate,
        "steps": state.history.step,
        "seconds": round(state.history.seconds, 1),
        "slices": sum(len(part.indices) for part in parts),
        "parameters": sum(weight.numel() for weight in state.network.parameters()),
        "scores": {str(test): score(scored, denoise, test) for test, scored in tests.items()},
    }
    course.checkpoint.unlink()
    return run, entry
