"""The figures that show scans. They need the models, and stay in the output folder."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from coil2coil.formats.dicom.pixels import Pixels
from coil2coil.formats.dicom.reading import read
from coil2coil.raw.readers import errors_naming_file
from experiments.paper.charts import save_figure
from experiments.paper.design import METHODS, Design, Test
from experiments.paper.prepared_volumes import Volume
from experiments.paper.scoring import NOISY, UNTRAINED, denoise_volume, load_network_alone
from experiments.paper.trainer import model_file

MAGNIFICATION = 5
"""The factor on the differences that are shown."""
WHITE_QUANTILE = 0.995

Panels = dict[str, np.ndarray]
"""The images of one row, by their titles."""


def read_dicom(path: Path) -> np.ndarray:
    """Return the middle frame's stored values."""
    with errors_naming_file(path):
        frames = Pixels.decode(read(path)).stored
    return frames[len(frames) // 2].astype(np.float32)


def _sheet(rows: dict[str, Panels], difference: str, *, signed: bool) -> Figure:
    """Lay out rows of images, and under each image its difference from the first of its row."""
    n_columns = len(next(iter(rows.values())))
    figure = Figure((1.9 * n_columns, 3.9 * len(rows) + 0.3))
    spacing = {"left": 0.03, "right": 1, "bottom": 0.005, "top": 1 - 0.08 / len(rows), "wspace": 0.02, "hspace": 0.02}
    grid = figure.subplots(2 * len(rows), n_columns, subplot_kw={"xticks": [], "yticks": []}, gridspec_kw=spacing)
    for (label, panels), above, below in zip(rows.items(), grid[::2], grid[1::2], strict=True):
        reference = next(iter(panels.values()))
        white = np.quantile(reference, WHITE_QUANTILE)
        for image, top, bottom in zip(panels.values(), above, below, strict=True):
            error = MAGNIFICATION * (image - reference)
            top.imshow(image, cmap="gray", vmin=0, vmax=white)
            bottom.imshow(white / 2 - error if signed else np.abs(error), cmap="gray", vmin=0, vmax=white)
        above[0].set_ylabel(label)
        below[0].set_ylabel(f"{difference} × {MAGNIFICATION}")
    for axes, name in zip(grid[0], panels, strict=True):
        axes.set_title(name)
    return figure


def draw_figure_2(design: Design, volumes: list[Volume], models: Path, path: Path) -> None:
    """Show each method on the slice with most brain of each contrast's first test volume, inside the brain."""
    denoisers = {NOISY: UNTRAINED[NOISY]}
    denoisers |= {method: load_network_alone(model_file(models, design.run(method))) for method in METHODS}
    rows: dict[str, Panels] = {}
    for contrast in ("T1", "T2", "FLAIR"):
        if volume := next((volume for volume in volumes if volume.contrast == contrast), None):
            stacks = {"clean": volume.clean()}
            stacks |= {name: denoise_volume(volume, denoise, Test()) for name, denoise in denoisers.items()}
            brain = volume.brain()
            index = brain.sum((1, 2)).argmax()
            rows[contrast] = {name: stack[index] * brain[index] for name, stack in stacks.items()}
    save_figure(_sheet(rows, "error", signed=False), path)


def draw_figure_5(design: Design, images: list[np.ndarray], models: Path, path: Path) -> None:
    """Show the models that were trained on real raw scans on some DICOM images, with their residuals."""
    loaded = {run.method: load_network_alone(model_file(models, run)) for run in design.real}
    rows = {
        f"DICOM {number}": {"input": image} | {name: denoise(image[None])[0] for name, denoise in loaded.items()}
        for number, image in enumerate(images, 1)
    }
    save_figure(_sheet(rows, "residual", signed=True), path)
