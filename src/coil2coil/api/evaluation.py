"""The public function `evaluate`, which scores a model on one scan without a clean reference image."""

import logging
from pathlib import Path
from typing import Any

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import Model, load_model
from coil2coil.errors import InputError
from coil2coil.evaluation.null_space_score import Score
from coil2coil.evaluation.scans_to_score import find_cases
from coil2coil.raw.layout import Layout
from coil2coil.raw.scan_source import as_list, errors_naming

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
    """Measure how much error a model removes from one scan, without a clean reference image.

    Skipped files and doubts about the scan go to the `coil2coil` logger as warnings.

    Args:
        scan: A `Scan`, or the path of a raw file. With `repeats=True` it may also be a 4D image, a list of images or of
            files, or a folder, as long as it holds one set of repeated acquisitions.
        model: The path of a model file, or a model from `load_model`. The default is the bundled model.
        repeats: Score against repeated acquisitions of the scan. The default is to score with noise from the null space
            of the coil sensitivities, which needs multi-coil data.
        mask: The voxels that are scored: `"object"`, `"brain"` or the path of a mask file.
        volume: The index of the echo or repetition of the coil data to score, counted from 0.
        seed: The seed that picks the directions in the null space.
        layout: The facts about a raw file that the file does not state itself, such as the order of its axes.

    Returns:
        The score. It holds the fall in mean square error, `gain_db`, with its standard error `gain_db_error`; the
        number of `averages` that would give the same gain; and the number of voxels scored, `n_voxels`. A score from
        repeats also has a `noise_map_ratio`.

    Raises:
        InputError: If the input holds no scan that can be scored, or more than one.

    Example:
        ```python
        score = coil2coil.evaluate("meas.dat", model="own.onnx")
        print(f"{score.gain_db:.1f} ± {score.gain_db_error:.1f} dB")
        ```
    """
    denoiser = Denoiser(model if isinstance(model, Model) else load_model(model))
    cases, skipped = find_cases(as_list(scan), layout or Layout(), repeats=repeats, mask=mask, volume=volume, seed=seed)
    if len(cases) > 1:
        raise InputError(f"found {len(cases)} scans, and evaluate scores one; pass them one by one")
    (case,) = cases
    with errors_naming(case.name):
        prepared = case.prepare()
        if len(prepared.scorers) > 1:
            raise InputError(f"it holds {len(prepared.scorers)} sets of repeats; pass them one by one")
        for name, reason in skipped:
            log.warning("skipped %s: %s", name, reason)
        for note in prepared.doubts:
            log.warning("%s: %s", case.name, note)
        return prepared.scorers[0].score(denoiser)
