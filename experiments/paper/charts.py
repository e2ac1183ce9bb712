"""The figures that need only the results file."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from coil2coil.files import atomic_write
from experiments.paper.design import COIL_METHODS, DECORRELATION, METHODS, SIGMAS, Noise, Run, Test
from experiments.paper.results import Results

Line = list[tuple[Run, Test | None]]


def save(figure: Figure, path: Path) -> None:
    with atomic_write(path) as stream:
        figure.savefig(stream, format="png", dpi=110)


def _chart(results: Results, axis: str, places: Sequence[float], lines: dict[str, Line]) -> Figure:
    figure = Figure((10, 3.8), layout="constrained")
    for axes, metric in zip(figure.subplots(1, 2), ("pSNR", "SSIM"), strict=True):
        for name, points in lines.items():
            means = [results.slices(run, metric, test).mean() for run, test in points]
            axes.plot([f"{place:g}" for place in places], means, "o-", label=name)
        axes.set(xlabel=axis, ylabel="pSNR (dB)" if metric == "pSNR" else metric)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.suptitle(f"Mean over the test slices, {results.budget.name} budget")
    return figure


def draw_charts(results: Results, folder: Path) -> None:
    design, budget = results.design, results.budget
    levels = {method: [(design.run(method), Test(Noise(sigma))) for sigma in SIGMAS] for method in METHODS}
    save(_chart(results, "σ of the test images; trained at 1", SIGMAS, levels), folder / "fig3.png")
    if budget.only_table:
        return
    correlated = {m: [(design.correlated(m, c), None) for c in budget.correlations] for m in DECORRELATION}
    save(_chart(results, "maximum noise correlation", budget.correlations, correlated), folder / "fig4.png")
    coils = {m: [(design.with_coils(m, n), None) for n in budget.coil_counts] for m in COIL_METHODS}
    save(_chart(results, "coils", budget.coil_counts, coils), folder / "coils.png")
