"""The figures that show scans. They need the models, and stay in the output folder."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from coil2coil.formats.dicom.pixels import Pixels
from coil2coil.formats.dicom.reading import read
from coil2coil.raw.readers import naming
from experiments.paper.charts import save
from experiments.paper.design import METHODS, Design, Test
from experiments.paper.scoring import NOISY, UNTRAINED, clean_stack, denoised, denoiser
from experiments.paper.trainer import model_file
from experiments.paper.volumes import Volume

MAGNIFICATION = 5

Panels = dict[str, np.ndarray]


def read_dicom(path: Path) -> np.ndarray:
    """The middle frame's stored values."""
    with naming(path):
        frames = Pixels.take(read(path)).stored
    return frames[len(frames) // 2].astype(np.float32)


def _sheet(rows: dict[str, Panels], difference: str, *, signed: bool) -> Figure:
    """Each row of images above their differences from its first."""
    n_columns = len(next(iter(rows.values())))
    figure = Figure((1.9 * n_columns, 3.9 * len(rows) + 0.3))
    spacing = {"left": 0.03, "right": 1, "bottom": 0.005, "top": 1 - 0.08 / len(rows), "wspace": 0.02, "hspace": 0.02}
    grid = figure.subplots(2 * len(rows), n_columns, subplot_kw={"xticks": [], "yticks": []}, gridspec_kw=spacing)
    for (label, panels), above, below in zip(rows.items(), grid[::2], grid[1::2], strict=True):
        reference = next(iter(panels.values()))
        white = np.quantile(reference, 0.995)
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
    """For each contrast, the slice with most brain of its first test volume, inside the brain."""
    rows: dict[str, Panels] = {}
    for contrast in ("T1", "T2", "FLAIR"):
        if volume := next((volume for volume in volumes if volume.contrast == contrast), None):
            stacks = {"clean": clean_stack(volume), NOISY: denoised(volume, UNTRAINED[NOISY], Test())}
            stacks |= {m: denoised(volume, denoiser(model_file(models, design.run(m))), Test()) for m in METHODS}
            brain = volume.brain()
            index = brain.sum((1, 2)).argmax()
            rows[contrast] = {name: stack[index] * brain[index] for name, stack in stacks.items()}
    save(_sheet(rows, "error", signed=False), path)


def draw_figure_5(design: Design, images: list[np.ndarray], models: Path, path: Path) -> None:
    loaded = {run.method: denoiser(model_file(models, run)) for run in design.real}
    rows = {
        f"DICOM {number}": {"input": image} | {name: denoise(image[None])[0] for name, denoise in loaded.items()}
        for number, image in enumerate(images, 1)
    }
    save(_sheet(rows, "residual", signed=True), path)
