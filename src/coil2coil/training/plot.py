"""The loss plot."""

from pathlib import Path

from matplotlib.figure import Figure

from coil2coil.files import atomic_write
from coil2coil.training.checkpoint import History


def plot_history(history: History, path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    panels = {"training loss": (history.losses, "-"), "gain on held-out data (dB)": (history.gains, "o-")}
    for axes, (title, (points, style)) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        axes.plot(*zip(*points, strict=True), style)
        axes.set(title=title, xlabel="step")
        axes.grid(alpha=0.3)
    with atomic_write(path) as stream:
        figure.savefig(stream, format="png", dpi=110)
