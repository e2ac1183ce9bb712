"""The `coil2coil train` command."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coil2coil.cli.flag_names import log_with_flags
from coil2coil.cli.raw_options import Mask, with_layout_options
from coil2coil.raw.layout import Layout
from coil2coil.training import defaults


@with_layout_options
def train(
    scans: Annotated[
        list[Path],
        Argument(metavar="SCANS...", help="Raw files, per-coil images or repeated scans, or folders of them."),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL.onnx", help="The model file to write.")],
    repeats: Annotated[
        bool, Option("--repeats", help="Learn from scans that were acquired twice or more. Needs no raw data.")
    ] = False,
    minutes: Annotated[
        float | None, Option(help=f"Time to train for, after preparation.  [default: {defaults.MINUTES}]")
    ] = None,
    epochs: Annotated[int | None, Option(help="Passes over the data. With --minutes, the first limit ends it.")] = None,
    method: Annotated[
        str | None,
        Option(
            help="c2c-null, c2c (the paper's) or a baseline: "
            "n2cl, n2n, n2v, n2self, n2same, n2n-cs, ssdn, ssdn-local.  "
            f"[default: {defaults.METHOD}]"
        ),
    ] = None,
    start: Annotated[
        str | None,
        Option(
            "--from",
            metavar="MODEL|scratch",
            help="What to start from.  [default: for c2c-null and repeats the bundled model]",
        ),
    ] = None,
    network: Annotated[
        str | None,
        Option(help="Train this from scratch: unet, dncnn5, dncnn3 or ssdn. Add -small to the last three for a CPU."),
    ] = None,
    preset: Annotated[str | None, Option(metavar="paper", help="The paper's network and training settings.")] = None,
    complex: Annotated[bool, Option("--complex", help="Learn magnitude and phase together.")] = False,
    mask: Mask = defaults.MASK,
    seed: Annotated[int, Option(help="Seed for the weights, the split and the pairs.")] = defaults.SEED,
    learning_rate: Annotated[float | None, Option(help="The highest learning rate.")] = None,
    batch_size: Annotated[int, Option(help="Examples per step and process.")] = defaults.BATCH_SIZE,
    device: Annotated[
        str, Option(metavar="auto|cpu|cuda", help="auto takes a GPU where there is one.")
    ] = defaults.DEVICE,
    cache: Annotated[
        Path | None, Option(help=f"Folder for prepared scans.  [default: {defaults.CACHE_NAME} beside the model]")
    ] = None,
    cache_gb: Annotated[
        float, Option(help="How much of the cache is kept after the run; 0 keeps nothing.")
    ] = defaults.CACHE_GB,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing model file.")] = False,
    *,
    layout: Layout,
) -> None:
    """Learn a denoiser from multi-coil data or from repeats. The same command resumes a killed run."""
    from coil2coil.cli.progress import progress_bar
    from coil2coil.training import api
    from coil2coil.training.data import cache_eviction

    logging.getLogger("coil2coil").addFilter(log_with_flags)
    with progress_bar() as progress:
        result = api.train(
            scans,
            output,
            repeats=repeats,
            method=method,
            start=start,
            network=network,
            preset=preset,
            complex=complex,
            minutes=minutes,
            epochs=epochs,
            seed=seed,
            learning_rate=learning_rate,
            batch_size=batch_size,
            device=device,
            mask=mask,
            layout=layout,
            cache=cache,
            cache_gb=cache_gb,
            overwrite=overwrite,
            progress=progress,
        )
    if not result.is_first_process:
        return
    print(
        f"Held-out gain (split by {result.held_out_by}): {result.start_gain_db:.2f} dB at the start, "
        f"{result.gain_db:.2f} dB for the result, after {result.steps} steps."
    )
    if result.kept_start:
        print("Training did not beat the starting model, so its weights were kept.")
    print(f"Wrote {result.model} and {result.plot}")
    folder = defaults.cache_folder(cache, output)
    if kept := sum(cache_eviction.entry_sizes(folder).values()):
        print(f"{folder} keeps {kept:.2f} GB of the scans' images; coil2coil cache FOLDER --clear removes them.")
