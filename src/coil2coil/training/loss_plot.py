"""Plotting the training loss and the held-out gain over a run."""

from pathlib import Path

from matplotlib.figure import Figure

from coil2coil.files import atomic_write
from coil2coil.training.checkpoint import History


def plot_history(history: History, path: Path) -> None:
    """Write the two curves side by side to a PNG file."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    loss_axes, gain_axes = figure.subplots(1, 2)
    curves = [
        (loss_axes, "training loss", history.losses, "-"),
        (gain_axes, "gain on held-out data (dB)", history.gains, "o-"),
    ]
    for axes, title, points, style in curves:
        axes.plot([point.step for point in points], [point.value for point in points], style)
        axes.set(title=title, xlabel="step")
        axes.grid(alpha=0.3)
    with atomic_write(path) as stream:
        figure.savefig(stream, format="png", dpi=110)
