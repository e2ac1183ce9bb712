"""The charts that need only the results file."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from coil2coil.files import atomic_write
from experiments.paper.design import COIL_METHODS, DECORRELATION_METHODS, METHODS, TEST_SIGMAS, Noise, Test
from experiments.paper.metrics import Metric
from experiments.paper.results import Results
from experiments.paper.verdicts import Term

AXIS_LABELS = {Metric.PSNR: "pSNR (dB)", Metric.SSIM: "SSIM"}


def save_figure(figure: Figure, path: Path) -> None:
    with atomic_write(path) as stream:
        figure.savefig(stream, format="png", dpi=110)


def _chart(results: Results, x_label: str, x_values: Sequence[float], lines: dict[str, list[Term]]) -> Figure:
    """Plot pSNR and SSIM side by side. Each line has one term for each x; an unmeasured one leaves a gap."""
    figure = Figure((10, 3.8), layout="constrained")
    for axes, (metric, y_label) in zip(figure.subplots(1, 2), AXIS_LABELS.items(), strict=True):
        for name, terms in lines.items():
            means = [results.mean(term.run, metric, term.test) for term in terms]
            axes.plot([f"{x:g}" for x in x_values], means, "o-", label=name)
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.suptitle(f"Mean over the test slices, {results.budget.name} budget")
    return figure


def draw_charts(results: Results, folder: Path) -> None:
    """Draw the paper's Figs. 3 and 4, and the scores over the number of coils, all at the budget's own length."""
    design, budget = results.design, results.budget
    lines = {method: [Term(design.run(method), Test(Noise(sigma))) for sigma in TEST_SIGMAS] for method in METHODS}
    save_figure(_chart(results, "σ of the test images; trained at 1", TEST_SIGMAS, lines), folder / "fig3.png")
    if budget.only_table:
        return
    lines = {
        method: [Term(design.correlated(method, limit)) for limit in budget.correlations]
        for method in DECORRELATION_METHODS
    }
    save_figure(_chart(results, "maximum noise correlation", budget.correlations, lines), folder / "fig4.png")
    lines = {method: [Term(design.with_coils(method, n)) for n in budget.coil_counts] for method in COIL_METHODS}
    save_figure(_chart(results, "coils", budget.coil_counts, lines), folder / "coils.png")
