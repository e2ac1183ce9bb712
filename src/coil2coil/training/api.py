"""The `train` function. Importing this module needs no PyTorch; calling the function does."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coil2coil.errors import InputError
from coil2coil.raw.layout import Layout
from coil2coil.raw.scan_source import as_list
from coil2coil.training import defaults
from coil2coil.training.data import cache_eviction
from coil2coil.training.data.cache import PreparedScans, ProcessGroup, prepare_scans

if TYPE_CHECKING:
    from coil2coil.training.run import TrainingResult

TRAINING_PACKAGES = ("torch", "lightning_fabric", "matplotlib", "onnx", "safetensors")

log = logging.getLogger("coil2coil")


def train(
    raw: Any,
    output: Path | str,
    *,
    repeats: bool = False,
    method: str | None = None,
    start: Path | str | None = None,
    network: str | None = None,
    preset: str | None = None,
    complex: bool = False,
    minutes: float | None = None,
    epochs: int | None = None,
    seed: int = defaults.SEED,
    learning_rate: float | None = None,
    batch_size: int = defaults.BATCH_SIZE,
    device: str = defaults.DEVICE,
    mask: Path | str = defaults.MASK,
    layout: Layout | None = None,
    cache: Path | str | None = None,
    cache_gb: float = defaults.CACHE_GB,
    overwrite: bool = False,
    progress: Callable[[str, float], None] | None = None,
) -> "TrainingResult":
    """Train a denoiser on multi-coil data or on repeated scans, and write it to an ONNX file.

    The same call resumes a run that was killed. Skipped files, and what was inferred about bare arrays, are logged as
    warnings.

    Args:
        raw: A file, a folder or a `Scan`, or a list of those. With `repeats` they may also be images of any kind that
            `denoise` takes, except pydicom Datasets.
        output: The model file to write, ending in `.onnx`.
        repeats: Learn from scans that were acquired twice or more, and not from the coils.
        method: "c2c-null" (the default), the paper's "c2c", or the name of a baseline.
        start: A model file to fine-tune, or "scratch". By default "c2c-null" and `repeats` fine-tune the bundled
            model, and all else starts from scratch.
        network: The name of a network to train from scratch, such as "unet" or "dncnn5".
        preset: "paper" takes the paper's method, network and training settings.
        complex: Learn magnitude and phase together. The model then takes only raw data and complex images.
        minutes: The time to train for, not counting preparation. Without this and `epochs`, it is ten minutes, or
            100 epochs with the paper's preset.
        epochs: The number of passes over the data. With `minutes`, the first limit to be reached ends the run.
        seed: The seed for the weights, the held-out data and the training pairs.
        learning_rate: The highest learning rate, if not the usual one for this kind of run.
        batch_size: The number of examples in each step of each process.
        device: "cpu", "cuda", or "auto" for a GPU where there is one.
        mask: The voxels that count: "object", "brain" or a mask file.
        layout: How to read raw data whose files do not say it themselves.
        cache: The folder for prepared scans. By default it is `coil2coil-cache` beside the model.
        cache_gb: How many gigabytes of the cache are kept after the run. With 0, nothing is.
        overwrite: Replace an existing model file.
        progress: Is called with a line about what is going on, and the share of that which is done.

    Returns:
        The files that were written, and the model's gain on held-out data.

    Raises:
        InputError: If the data or an option cannot be used, or the `train` extra is not installed.
    """
    if not all(map(find_spec, TRAINING_PACKAGES)):
        raise InputError('training needs the train extra; in the coil2coil folder, run: pip install ".[train]"')
    from coil2coil.training.options import REPEATS_METHOD, TrainingOptions
    from coil2coil.training.run import run

    if repeats and (method not in (None, REPEATS_METHOD) or preset or complex):
        raise InputError(
            "`repeats=True` is a method of its own, for magnitudes; leave out `method`, `preset` and `complex`"
        )
    options = TrainingOptions(
        method=REPEATS_METHOD if repeats else method,
        preset=preset,
        network=network,
        start=start,
        complex=complex,
        seed=seed,
        learning_rate=learning_rate,
        batch_size=batch_size,
    )
    if not cache_gb >= 0:
        raise InputError("`cache_gb` must be 0 or more")
    sources = as_list(raw)
    output = Path(output)
    folder = defaults.cache_folder(cache, output)
    report = progress or (lambda *_: None)

    def prepare_and_log(group: ProcessGroup) -> PreparedScans:
        new_folders = [path for path in (folder, *folder.parents) if not path.exists()]
        cleanup.callback(_remove_if_empty, new_folders)
        if group.rank == 0:
            cleanup.enter_context(cache_eviction.in_use(folder))
        prepared = prepare_scans(
            sources,
            folder,
            repeats=options.method == REPEATS_METHOD,
            mask=mask,
            layout=layout,
            group=group,
            progress=lambda n_done, n_all: report("preparing", n_done / n_all),
        )
        if group.rank == 0:
            for note in prepared.notes:
                log.warning("%s: %s", note.name, note.text)
            for skipped in prepared.skipped:
                log.warning("skipped %s: %s", skipped.name, skipped.text)
        return prepared

    with ExitStack() as cleanup:
        result = run(
            prepare_and_log,
            output,
            options,
            minutes=minutes,
            epochs=epochs,
            device=device,
            overwrite=overwrite,
            progress=report,
        )
    if result.is_first_process:
        cache_eviction.evict(folder, cache_gb)
    return result


def _remove_if_empty(folders: list[Path]) -> None:
    """Remove nested folders, the innermost first, as far as they are empty."""
    with suppress(OSError):
        for path in folders:
            path.rmdir()
