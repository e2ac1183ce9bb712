"""The report, in Markdown. It can be made at any time, and shows a dash for what has not been measured yet."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import stats

from experiments.paper import convergence
from experiments.paper.claims import claims
from experiments.paper.design import (
    COIL_METHODS,
    DECORRELATION_METHODS,
    METHODS,
    ON_REAL_REPEATS,
    ON_UNSEEN_VALIDATION,
    ON_VALIDATION,
    STANDARD,
    TEST_SIGMAS,
    UNSEEN_CONTRAST,
    Noise,
    Run,
    Test,
)
from experiments.paper.markdown import NOT_MEASURED, number, table
from experiments.paper.metrics import Metric
from experiments.paper.results import Results
from experiments.paper.scoring import NOISY, UNTRAINED
from experiments.paper.verdicts import MAX_PEOPLE, Comparison, Interval, Verdict, overall, people_needed, t_interval

MAIN_METRICS = (Metric.PSNR, Metric.SSIM)
SUMMARY_HEADER = [*MAIN_METRICS, "bias, %", Metric.PADDED_PSNR]
MIN_SCATTER = 1e-9
"""Differences that scatter less than this are all equal, and have no t-test."""


class Published(NamedTuple):
    """A row of Table I in Park et al., arXiv 2208.07552: the means and standard deviations over the slices."""

    psnr: float
    psnr_std: float
    ssim: float
    ssim_std: float


PUBLISHED = {
    "n2cl": Published(39.56, 2.71, 0.978, 0.010),
    "n2n": Published(39.18, 2.96, 0.968, 0.017),
    "c2c": Published(38.97, 2.91, 0.968, 0.017),
    "n2v": Published(35.09, 3.48, 0.926, 0.047),
    "n2self": Published(35.38, 3.36, 0.933, 0.042),
    "n2same": Published(36.34, 2.29, 0.951, 0.016),
    "n2n-cs": Published(37.10, 2.66, 0.955, 0.019),
    "ssdn": Published(37.08, 3.46, 0.926, 0.046),
}


def report(results: Results) -> str:
    """Return the whole report."""
    sections = {
        "Verdicts": _verdicts(results),
        "Table I beside the paper's": _beside_the_paper(results),
        "Convergence (pSNR)": _convergence(results),
        "Fig. 5 in numbers": _real_repeats(results),
        "Table I": _table_one(results),
        "Table I by volume (pSNR / SSIM, first seed)": _by_volume(results),
        "Fig. 3: trained at σ = 1 (pSNR / SSIM)": _noise_levels(results),
    }
    if not results.budget.only_table:
        sections |= {
            "From supervised training to C2C": _ladder(results),
            "Fig. 4: decorrelation (pSNR / SSIM)": _decorrelation(results),
            "Variants, tested at σ = 1": _variants(results),
            "Number of coils (pSNR / SSIM)": _coil_counts(results),
            f"Transfer to {UNSEEN_CONTRAST}": _transfer(results),
        }
    sections["Evidence for the verdicts"] = _evidence(results)
    sections["Training and the learning-rate search"] = _training(results)
    return "\n\n".join([_introduction(results), *(f"## {title}\n\n{body}" for title, body in sections.items())]) + "\n"


def _mean(results: Results, run: Run | str, metric: Metric, test: Test | str | None = None) -> str:
    return number(results.mean(run, metric, test), metric.decimals, signed=metric is Metric.BIAS)


def _psnr_and_ssim(results: Results, run: Run, test: Test | None = None) -> str:
    return " / ".join(_mean(results, run, metric, test) for metric in MAIN_METRICS)


def _mean_and_std(mean: float, std: float, metric: Metric) -> str:
    return f"{number(mean, metric.decimals)} ± {number(std, metric.decimals)}"


def _summary(results: Results, run: Run | str, test: Test | None = None) -> list[str]:
    """Return the cells under `SUMMARY_HEADER`. The first two are the mean ± the standard deviation over the slices."""
    cells = []
    for metric in MAIN_METRICS:
        values = results.slices(run, metric, test)
        cells.append(_mean_and_std(values.mean(), values.std(), metric) if values.size else NOT_MEASURED)
    return [*cells, _mean(results, run, Metric.BIAS, test), _mean(results, run, Metric.PADDED_PSNR, test)]


def _interval(interval: Interval, decimals: int) -> str:
    mean, low, high = (number(value, decimals, signed=True) for value in interval)
    return f"{mean} ({low} to {high})"


def _length(results: Results, doublings: int) -> str:
    budget = results.budget
    return f"{budget.steps << doublings:,} steps" if budget.steps else f"{budget.epochs << doublings} epochs"


def _introduction(results: Results) -> str:
    def range_of(fact: str) -> str:
        low, high = results.data[str(STANDARD)][fact]
        return f"{low:.3g} to {high:.3g}"

    sentences = [f"Data: {results.corpus.about}."]
    if NOISY in results.runs:
        volumes = [results.corpus.volumes[number] for number in results.by_volume(NOISY, Metric.PSNR, Test())]
        sentences += [
            f"In training at σ = 1, the optimal combination has an SNR of {range_of('snr')}, the paper's has "
            f"{range_of('excess')} times its noise variance, and the halves' noise correlates by {range_of('halves')}.",
            f"Tested on {len(results.slices(NOISY, Metric.PSNR, Test()))} slices of {len(volumes)} volumes of "
            f"{len({volume.person for volume in volumes})} people.",
        ]
    if missing := results.missing(results.design.runs()):
        sentences.append(f"**{len(missing)} runs are not finished.**")
    sentences.append(f"Commit: {', '.join(sorted({record.commit for record in results.runs.values()}))}.")
    return f"# The paper's experiments at the {results.budget.name} budget\n\n" + " ".join(sentences)


def _verdicts(results: Results) -> str:
    rows = [
        [claim_number, claim, overall(comparison.verdict(results) for comparison in comparisons)]
        for claim_number, (claim, comparisons) in enumerate(claims(results).items(), 1)
    ]
    return table(["", "claim", "verdict"], rows)


def _evidence(results: Results) -> str:
    rows = []
    for claim_number, comparisons in enumerate(claims(results).values(), 1):
        for comparison in comparisons:
            verdict = comparison.verdict(results)
            intervals = "; ".join(_interval(interval, 3) for interval in comparison.intervals(results))
            needed = _people_needed(results, comparison) if verdict is Verdict.UNDECIDED else ""
            statement = [claim_number, comparison.label, comparison.metric, f"{comparison.margin:g}"]
            rows.append([*statement, _length(results, comparison.doublings(results)), intervals, verdict, needed])
    header = ["claim", "difference", "metric", "must exceed", "a full run", "mean (95% interval over people), by seed"]
    note = "The last column says how many people would decide it, if they had each seed's mean and scatter."
    return f"{note}\n\n" + table([*header, "verdict", "people needed"], rows)


def _people_needed(results: Results, comparison: Comparison) -> str:
    by_seed = comparison.differences(results)
    if min(map(len, by_seed)) < 2:
        return "unknown"
    needed = [people_needed(differences, comparison.margin) for differences in by_seed]
    return f"over {MAX_PEOPLE}" if None in needed else str(max(needed))


def _table_at_common_length(results: Results) -> dict[str, Run]:
    """Return the runs of Table I at the greatest length that all its methods have reached."""
    runs = [results.design.run(method) for method in METHODS]
    doublings = results.longest_common_length(runs)
    return {run.method: run.doubled(doublings) for run in runs}


def _beside_the_paper(results: Results) -> str:
    runs = _table_at_common_length(results)
    rows = []
    for method, run in runs.items():
        ours = [_mean(results, run, metric) for metric in (Metric.PSNR, Metric.PADDED_PSNR, Metric.SSIM)]
        behind = number(results.mean(runs["n2cl"]) - results.mean(run))
        theirs = ["", ""]
        if method in PUBLISHED:
            theirs = [number(PUBLISHED[method].psnr), number(PUBLISHED["n2cl"].psnr - PUBLISHED[method].psnr)]
        rows.append([f"`{method}`", *ours, behind, *theirs])
    header = ["method", "pSNR", "padded pSNR", "SSIM", "behind `n2cl`", "paper's pSNR", "behind there"]
    return f"Every method has {_length(results, runs['c2c'].doublings)}.\n\n" + table(header, rows)


def _convergence(results: Results) -> str:
    if not results.budget.max_doublings:
        return "This budget trains at one length only."
    search = convergence.search(results)
    is_running = search.status is convergence.Status.RUNNING
    lengths = range(search.doublings + 2 if is_running else search.doublings + 1)
    rows = [
        [method, *(_mean(results, results.design.run(method, doublings=n), Metric.PSNR) for n in lengths)]
        for method in METHODS
    ]
    changes = [number(convergence.largest_gap_change(results, n)) for n in lengths[1:]]
    rows.append(["largest change of a leading gap", "", *changes])
    note = (
        f"At {_length(results, search.doublings)}: {search.status}. "
        f"{convergence.spent_core_hours(results):.1f} of {results.budget.core_hours:g} core-hours are spent."
    )
    return f"{note}\n\n" + table(["method", *(_length(results, n) for n in lengths)], rows)


def _real_repeats(results: Results) -> str:
    runs = _table_at_common_length(results)
    metrics = (Metric.GAIN, Metric.STRUCTURE)
    rows = []
    for method, run in runs.items():
        cells = []
        for metric in metrics:
            people = [np.mean(scans) for scans in results.by_volume(run, metric, ON_REAL_REPEATS).values()]
            cells.append(_interval(t_interval(people), metric.decimals) if people else NOT_MEASURED)
        rows.append([method, *cells])
    note = (
        f"The models of Table I, after {_length(results, runs['c2c'].doublings)}, on repeated scans. Structure is the "
        "correlation of the residual with the anatomy's fine detail. Each cell is the mean (95% interval) over people."
    )
    return f"{note}\n\n" + table(["method", "gain, dB", "structure"], rows)


def _p_values(results: Results, run: Run, reference: Run, metric: Metric) -> str:
    """Return the p of paired t-tests over the slices, and over the volumes."""
    if results.missing([run, reference]):
        return NOT_MEASURED
    own, other = results.by_volume(run, metric), results.by_volume(reference, metric)
    by_volume = [np.subtract(own[number], other[number]) for number in own]
    cells = []
    for differences in np.concatenate(by_volume), [slices.mean() for slices in by_volume]:
        has_test = np.ptp(differences) > MIN_SCATTER
        cells.append(f"{stats.ttest_1samp(differences, 0).pvalue:.2g}" if has_test else NOT_MEASURED)
    return " / ".join(cells)


def _table_one(results: Results) -> str:
    rows = [[name, "", *_summary(results, name, Test()), "", "", "", ""] for name in UNTRAINED]
    for run in sorted(results.design.table, key=lambda run: METHODS.index(run.method)):
        c2c = results.design.run("c2c", seed=run.seed)
        p_values = [_p_values(results, run, c2c, metric) for metric in MAIN_METRICS]
        theirs = ["", ""]
        if row := PUBLISHED.get(run.method):
            theirs = [
                _mean_and_std(row.psnr, row.psnr_std, Metric.PSNR),
                _mean_and_std(row.ssim, row.ssim_std, Metric.SSIM),
            ]
        rows.append([run.method, run.seed, *_summary(results, run), *p_values, *theirs])
    header = ["method", "seed", *SUMMARY_HEADER, "p, pSNR", "p, SSIM", "paper's pSNR", "paper's SSIM"]
    note = (
        f"From here on, a full run has {_length(results, 0)}. Cells are the mean ± the standard deviation over slices, "
        "in the brain. p is of paired t-tests against C2C, over slices / over volumes."
    )
    return f"{note}\n\n{table(header, rows)}"


def _by_volume(results: Results) -> str:
    def cell(method: str, volume_number: str) -> str:
        run = results.design.run(method)
        means = {metric: np.mean(results.by_volume(run, metric).get(volume_number, np.nan)) for metric in MAIN_METRICS}
        return " / ".join(number(mean, metric.decimals) for metric, mean in means.items())

    rows = []
    for volume_number in results.by_volume(NOISY, Metric.PSNR, Test()):
        volume = results.corpus.volumes[volume_number]
        rows.append([volume_number, volume.contrast, volume.person, *(cell(m, volume_number) for m in METHODS)])
    return table(["volume", "contrast", "person", *METHODS], rows)


def _noise_levels(results: Results) -> str:
    tests = [Test(Noise(sigma)) for sigma in TEST_SIGMAS]
    rows = [
        [method, *(_psnr_and_ssim(results, results.design.run(method), test) for test in tests)] for method in METHODS
    ]
    return table(["method", *(f"σ = {sigma}" for sigma in TEST_SIGMAS)], rows)


def _ladder(results: Results) -> str:
    ladder = results.design.ladder
    costs = [""]
    for above, run in pairwise(ladder.values()):
        # The whole ladder has the budget's own length, even where its ends have been trained for longer.
        higher, lower = (results.by_volume(each, Metric.PSNR, Test()) for each in (above, run))
        differences = [np.mean(higher[number]) - np.mean(lower[number]) for number in higher if number in lower]
        costs.append(_interval(t_interval(differences), 2) if differences else NOT_MEASURED)
    rows = [
        [description, _mean(results, run, Metric.PSNR, Test()), cost]
        for (description, run), cost in zip(ladder.items(), costs, strict=True)
    ]
    return table(["each row adds to the one above", "pSNR", "cost in dB (95% interval)"], rows)


def _decorrelation(results: Results) -> str:
    design = results.design
    settings = {
        str(limit): [design.correlated(method, limit) for method in DECORRELATION_METHODS]
        for limit in results.budget.correlations
    }
    settings[f"{max(results.budget.correlations)}, coils in phase"] = design.in_phase
    rows = []
    for label, runs in settings.items():
        _, highest = results.data.get(str(runs[0].noise), {}).get("correlation", (np.nan, np.nan))
        rows.append([label, number(highest), *(_psnr_and_ssim(results, run) for run in runs)])
    return table(["correlation up to", "highest used", "with", "without"], rows)


def _variants(results: Results) -> str:
    design = results.design
    rows = [[f"c2c, {label} ({run.network})", *_summary(results, run)] for label, run in design.networks.items()]
    rows += [
        ["c2c, without sensitivity normalisation", *_summary(results, design.run("c2c-unnormalised"))],
        ["c2c, two half-coil images averaged", *_summary(results, design.run("c2c"), Test(halves=True))],
        ["n2same, with the published weight of 2", *_summary(results, design.published_n2same)],
    ]
    for run in design.optimal[0], design.run("c2c"), design.run("c2c-null"):
        rows.append([f"{run.method}, on the optimal combination", *_summary(results, run, Test(optimal=True))])
    return table(["variant", *SUMMARY_HEADER], rows)


def _coil_counts(results: Results) -> str:
    rows = [
        [n_coils, *(_psnr_and_ssim(results, results.design.with_coils(method, n_coils)) for method in COIL_METHODS)]
        for n_coils in results.budget.coil_counts
    ]
    return table(["coils", *COIL_METHODS], rows)


def _transfer(results: Results) -> str:
    def on_unseen_contrast(run: Run, metric: Metric) -> str:
        values = [
            value
            for volume_number, slices in results.by_volume(run, metric).items()
            if results.corpus.volumes[volume_number].contrast == UNSEEN_CONTRAST
            for value in slices
        ]
        return number(np.mean(values or np.nan), metric.decimals)

    design = results.design
    labels = {design.never_seen: "never seen", design.from_scratch_on_few: "from scratch on few"}
    labels |= dict.fromkeys(design.fine_tunings, "fine-tuned on few")
    if not results.missing(design.fine_tunings):
        labels[results.chosen_fine_tuning()] = "fine-tuned on few (chosen)"
    rows = []
    for run, label in labels.items():
        record = results.runs.get(str(run))
        training = [f"{record.rate:g}", record.steps] if record else [NOT_MEASURED, NOT_MEASURED]
        validation = _mean(results, run, Metric.PSNR, ON_UNSEEN_VALIDATION)
        rows.append([label, *training, validation, *(on_unseen_contrast(run, metric) for metric in MAIN_METRICS)])
    return table(["C2C", "rate", "steps", "validation pSNR", *MAIN_METRICS], rows)


def _training(results: Results) -> str:
    design = results.design
    rows = []
    for run in design.searched:
        if record := results.runs.get(str(run)):
            scores = [_mean(results, each, Metric.PSNR, ON_VALIDATION) for each in (*design.rate_trials(run), run)]
            rows.append([run.method, run.network, record.parameters, record.slices, record.steps, record.rate, *scores])
    header = ["method", "network", "parameters", "slices", "steps", "rate"]
    header += [f"short run at {rate:g}" for rate in results.budget.rates]
    note = "The last columns are the pSNR on the validation volumes."
    return f"{note}\n\n" + table([*header, "full run"], rows)
