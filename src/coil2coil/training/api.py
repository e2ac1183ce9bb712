"""Training from Python. Importing this needs no PyTorch; calling it does."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coil2coil.errors import InputError
from coil2coil.raw.layout import Layout
from coil2coil.raw.source import as_list
from coil2coil.training import upkeep
from coil2coil.training.cache import Prepared, Team, prepare

if TYPE_CHECKING:
    from coil2coil.training.run import TrainingResult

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
    seed: int = 0,
    learning_rate: float | None = None,
    batch_size: int = 8,
    device: str = "auto",
    mask: Path | str = "object",
    layout: Layout | None = None,
    cache: Path | str | None = None,
    cache_gb: float = upkeep.DEFAULT_GB,
    overwrite: bool = False,
    progress: Callable[[str, float], None] | None = None,
) -> "TrainingResult":
    """Train a denoiser, and write it to the ONNX file `output`.

    `raw` is a file, a folder or a `Scan`, or a list of those. They hold multi-coil data or, with `repeats`, scans that
    were acquired twice or more; those may also be images of any kind that `denoise` takes but Datasets.

    The options are those of `coil2coil train`; `start` is the model to start from. `progress` is called with a line
    about what is going on and the share of that which is done. Skipped files, and what was inferred about bare arrays,
    are logged as warnings. The same call resumes a run that was killed.
    """
    if not all(map(find_spec, ("torch", "lightning_fabric", "matplotlib", "onnx", "safetensors"))):
        raise InputError('training needs the train extra; in the coil2coil folder, run: pip install ".[train]"')
    from coil2coil.training.recipe import REPEATS_METHOD, Recipe
    from coil2coil.training.run import run

    if repeats and (method not in (None, REPEATS_METHOD) or preset or complex):
        raise InputError(
            "`repeats=True` is a method of its own, for magnitudes; leave out `method`, `preset` and `complex`"
        )
    method = REPEATS_METHOD if repeats else method
    sources, output = as_list(raw), Path(output)
    folder = Path(cache) if cache else output.parent / upkeep.DEFAULT_NAME
    say = progress or (lambda *_: None)

    recipe = Recipe(method, preset, network, start, complex, seed, learning_rate, batch_size)
    if not cache_gb >= 0:
        raise InputError("`cache_gb` must be 0 or more")

    def remove_if_empty(folders: list[Path]) -> None:
        with suppress(OSError):
            for path in folders:
                path.rmdir()

    def prepare_scans(team: Team) -> Prepared:
        leaving.callback(remove_if_empty, [path for path in (folder, *folder.parents) if not path.exists()])
        if team.rank == 0:
            leaving.enter_context(upkeep.in_use(folder))
        prepared = prepare(
            sources,
            folder,
            repeats=method == REPEATS_METHOD,
            mask=mask,
            layout=layout,
            team=team,
            progress=lambda n, of: say("preparing", n / of),
        )
        if team.rank == 0:
            for name, note in prepared.notes:
                log.warning("%s: %s", name, note)
            for name, reason in prepared.skipped:
                log.warning("skipped %s: %s", name, reason)
        return prepared

    with ExitStack() as leaving:
        result = run(
            prepare_scans,
            output,
            recipe,
            minutes=minutes,
            epochs=epochs,
            device=device,
            overwrite=overwrite,
            progress=say,
        )
    if result.is_first_process:
        upkeep.trim(folder, cache_gb)
    return result
