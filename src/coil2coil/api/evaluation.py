"""Scoring a model from Python."""

import logging
from pathlib import Path
from typing import Any

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import Model, load_model
from coil2coil.errors import InputError
from coil2coil.evaluation.cases import find_cases
from coil2coil.evaluation.score import Score
from coil2coil.raw.layout import Layout
from coil2coil.raw.source import as_list, named

log = logging.getLogger("coil2coil")


def evaluate(
    scan: Any,
    *,
    model: Model | Path | str | None = None,
    repeats: bool = False,
    mask: Path | str = "object",
    volume: int = 0,
    seed: int = 0,
    layout: Layout | None = None,
) -> Score:
    """Measure how much error a model removes from one scan, with no clean image.

    Args:
        scan: A `Scan`, or the path of one. With `repeats`, it may also be a 4D image, a list of images or of files, or
            a folder, as long as those hold one set of repeats.
        model: A model file or a loaded model; by default the bundled one.
        repeats: Score against the repeats of the scan, and not with noise from the coils' null space.
        mask: The voxels that count: "object", "brain" or a NIfTI file.
        volume: Which echo or repetition of coil data to score.
        seed: Picks the directions in the null space.
        layout: What a raw file does not say about itself.

    Returns:
        The `gain_db`, its standard error `gain_db_error`, the number of `averages` that it is worth, and `n_voxels`.
        From repeats there is a `noise_map_ratio` too.
    """
    denoiser = Denoiser(model if isinstance(model, Model) else load_model(model))
    cases, skipped = find_cases(as_list(scan), layout or Layout(), repeats=repeats, mask=mask, volume=volume, seed=seed)
    if len(cases) > 1:
        raise InputError(f"found {len(cases)} scans, and evaluate scores one; pass them one by one")
    with named(cases[0].name):
        prepared = cases[0].prepare()
        if len(prepared.trials) > 1:
            raise InputError(f"it holds {len(prepared.trials)} sets of repeats; pass them one by one")
        for name, reason in skipped:
            log.warning("skipped %s: %s", name, reason)
        for note in prepared.doubts:
            log.warning("%s: %s", cases[0].name, note)
        return prepared.trials[0].score(denoiser)
