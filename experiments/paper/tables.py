"""The report, in Markdown."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from scipy import stats

from experiments.paper.claims import claims
from experiments.paper.design import COIL_METHODS, DECORRELATION, METHODS, SIGMAS, UNSEEN, Noise, Run, Test
from experiments.paper.results import Results
from experiments.paper.scoring import METRICS, NOISY, UNTRAINED
from experiments.paper.verdicts import Comparison, overall

DIGITS = {name: METRICS[name][1] for name in ("pSNR", "SSIM")}
SUMMARY = [*DIGITS, "bias, %", "padded pSNR"]
PUBLISHED = {  # Table I of Park et al., arXiv 2208.07552
    "n2cl": ("39.56 ± 2.71", "0.978 ± 0.010"),
    "n2n": ("39.18 ± 2.96", "0.968 ± 0.017"),
    "c2c": ("38.97 ± 2.91", "0.968 ± 0.017"),
    "n2v": ("35.09 ± 3.48", "0.926 ± 0.047"),
    "n2self": ("35.38 ± 3.36", "0.933 ± 0.042"),
    "n2same": ("36.34 ± 2.29", "0.951 ± 0.016"),
    "n2n-cs": ("37.10 ± 2.66", "0.955 ± 0.019"),
    "ssdn": ("37.08 ± 3.46", "0.926 ± 0.046"),
}


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows))


def spread(results: Results, run: Run | str, test: Test | None = None) -> list[str]:
    """Mean ± deviation over the slices, for each metric."""
    values = {metric: results.slices(run, metric, test) for metric in DIGITS}
    return [f"{each.mean():.{DIGITS[metric]}f} ± {each.std():.{DIGITS[metric]}f}" for metric, each in values.items()]


def summary(results: Results, run: Run | str, test: Test | None = None) -> list[str]:
    """The columns in SUMMARY."""
    bias, padded = (results.slices(run, metric, test).mean() for metric in ("bias", "padded pSNR"))
    return [*spread(results, run, test), f"{bias:+.1f}", f"{padded:.2f}"]


def both(results: Results, run: Run | str, test: Test | None = None) -> str:
    return " / ".join(cell.split()[0] for cell in spread(results, run, test))


def p_values(results: Results, run: Run, reference: Run, metric: str) -> str:
    """Of paired t-tests over the slices, and over the volumes."""
    slices = [results.slices(each, metric) for each in (run, reference)]
    volumes = [[np.mean(values) for values in results.volumes(each, metric).values()] for each in (run, reference)]
    return " / ".join(
        f"{stats.ttest_rel(a, b).pvalue:.2g}" if np.ptp(np.subtract(a, b)) > 1e-9 else "–" for a, b in (slices, volumes)
    )


def table_one(results: Results) -> str:
    rows = [[name, "", *summary(results, name, Test()), "", "", "", ""] for name in UNTRAINED]
    for run in sorted(results.design.table, key=lambda run: METHODS.index(run.method)):
        tests = [p_values(results, run, results.design.run("c2c", seed=run.seed), metric) for metric in DIGITS]
        rows.append([run.method, run.seed, *summary(results, run), *tests, *PUBLISHED.get(run.method, ("", ""))])
    header = ["method", "seed", *SUMMARY, *(f"p, {m}" for m in DIGITS), *(f"paper's {m}" for m in DIGITS)]
    note = "Mean ± deviation over slices, in the brain. p is of paired t-tests against C2C, over slices / over volumes."
    return f"{note}\n\n{table(header, rows)}"


def per_volume(results: Results) -> str:
    rows = []
    for number in results.volumes(NOISY, "pSNR", Test()):
        scores = [[np.mean(results.volumes(results.design.run(m), k)[number]) for k in DIGITS] for m in METHODS]
        rows.append([number, *results.corpus["volumes"][number].values(), *(f"{p:.2f} / {s:.3f}" for p, s in scores)])
    return table(["volume", "contrast", "person", *METHODS], rows)


def verdict_tables(results: Results) -> tuple[str, str]:
    verdicts, evidence = [], []
    for number, (claim, comparisons) in enumerate(claims(results.design).items(), 1):
        verdicts.append([number, claim, overall(each.verdict(results) for each in comparisons)])
        for each in comparisons:
            found = "; ".join("{:+.3f} ({:+.3f} to {:+.3f})".format(*i) for i in each.intervals(results))
            evidence.append([number, each.label, each.metric, f"{each.margin:g}", found, each.verdict(results)])
    header = ["claim", "difference", "metric", "must exceed", "mean (95% interval over volumes), by seed", "verdict"]
    return table(["", "claim", "verdict"], verdicts), table(header, evidence)


def levels(results: Results) -> str:
    rows = [[m, *(both(results, results.design.run(m), Test(Noise(sigma))) for sigma in SIGMAS)] for m in METHODS]
    return table(["method", *(f"σ = {sigma}" for sigma in SIGMAS)], rows)


def ladder(results: Results) -> str:
    (first, top), *_ = steps = list(results.design.ladder.items())
    rows = [[first, f"{results.slices(top, 'pSNR').mean():.2f}", ""]]
    for (_, above), (name, run) in pairwise(steps):
        cost = Comparison(name, ((above, Test()),), ((run, Test()),)).intervals(results)[0]
        rows.append(
            [name, f"{results.slices(run, 'pSNR', Test()).mean():.2f}", "{:+.2f} ({:+.2f} to {:+.2f})".format(*cost)]
        )
    return table(["each row adds to the one above", "pSNR", "cost in dB (95% interval)"], rows)


def beside_the_paper(results: Results) -> str:
    """Table I in short, for the manual."""
    runs = {method: results.design.run(method) for method in METHODS}
    means = {
        m: [results.slices(run, metric).mean() for metric in ("pSNR", "padded pSNR", "SSIM")] for m, run in runs.items()
    }
    theirs = {method: [float(cell.split()[0]) for cell in cells] for method, cells in PUBLISHED.items()}
    rows = [
        [f"`{method}`", f"{psnr:.2f}", f"{padded:.2f}", f"{ssim:.3f}", f"{means['n2cl'][0] - psnr:.2f}"]
        + (
            [f"{theirs[method][0]:.2f}", f"{theirs['n2cl'][0] - theirs[method][0]:.2f}"]
            if method in theirs
            else ["", ""]
        )
        for method, (psnr, padded, ssim) in means.items()
    ]
    return table(["method", "pSNR", "padded pSNR", "SSIM", "behind `n2cl`", "paper's pSNR", "behind there"], rows)


def variants(results: Results) -> dict[str, str]:
    design, budget, run = results.design, results.budget, results.design.run
    unseen = [n for n, about in results.corpus["volumes"].items() if about["contrast"] == UNSEEN]

    def on_unseen(each: Run, metric: str) -> str:
        values = [value for n, slices in results.volumes(each, metric).items() if n in unseen for value in slices]
        return f"{np.mean(values):.{DIGITS[metric]}f}" if values else "–"

    correlations = [
        [most, f"{results.data[str(Noise(correlation=most))]['correlation'][1]:.2f}"]
        + [both(results, design.correlated(method, most)) for method in DECORRELATION]
        for most in budget.correlations
    ]
    aligned = design.in_phase[0].noise
    highest = f"{results.data[str(aligned)]['correlation'][1]:.2f}"
    correlations.append(
        [f"{aligned.correlation}, coils in phase", highest, *(both(results, r) for r in design.in_phase)]
    )
    others = [
        *([f"c2c, {name} ({each.network})", *summary(results, each)] for name, each in design.networks.items()),
        ["c2c, without sensitivity normalisation", *summary(results, run("c2c-unnormalised"))],
        ["c2c, two half-coil images averaged", *summary(results, run("c2c"), Test(halves=True))],
        ["n2same, with the published weight of 2", *summary(results, design.published_n2same)],
        *(
            [f"{each.method}, on the optimal combination", *summary(results, each, Test(optimal=True))]
            for each in (design.optimal[0], run("c2c"), run("c2c-null"))
        ),
    ]
    coils = [[n, *(both(results, design.with_coils(m, n)) for m in COIL_METHODS)] for n in budget.coil_counts]
    transfer = [[name, *(on_unseen(each, metric) for metric in DIGITS)] for name, each in design.transfer.items()]
    return {
        "From supervised training to C2C": ladder(results),
        "Fig. 4: decorrelation (pSNR / SSIM)": table(
            ["correlation up to", "highest used", "with", "without"], correlations
        ),
        "Variants, tested at σ = 1": table(["variant", *SUMMARY], others),
        "Number of coils (pSNR / SSIM)": table(["coils", *COIL_METHODS], coils),
        f"Transfer to {UNSEEN}": table(["C2C", *DIGITS], transfer),
    }


def training(results: Results) -> str:
    design, rates, rows = results.design, results.budget.rates, []
    for run in design.searched:
        entry = results.runs[str(run)]
        trials = [
            results.slices(trial, "pSNR", Test(people="validation")).mean() for trial in [*design.search(run), run]
        ]
        facts = [entry[name] for name in ("parameters", "slices", "steps", "rate")]
        rows.append([run.method, run.network, *facts, *(f"{value:.2f}" for value in trials)])
    header = ["method", "network", "parameters", "slices", "steps", "rate"]
    note = "The last columns are the pSNR on the validation volumes."
    return f"{note}\n\n" + table(header + [f"short run at {rate:g}" for rate in rates] + ["full run"], rows)


def report(results: Results) -> str:
    volumes = [results.corpus["volumes"][number] for number in results.volumes(NOISY, "pSNR", Test())]
    commits = sorted({entry["commit"] for entry in results.runs.values()})
    ranges = {name: "{:.3g} to {:.3g}".format(*ends) for name, ends in results.data[str(Noise())].items()}
    introduction = (
        f"# The paper's experiments at the {results.budget.name} budget\n\nData: {results.corpus['about']}. "
        f"In training at σ = 1, the optimal combination has an SNR of {ranges['snr']}, the paper's has "
        f"{ranges['excess']} times its noise variance, and the halves' noise correlates by {ranges['halves']}. "
        f"Tested on {len(results.slices(NOISY, 'pSNR', Test()))} "
        f"slices of {len(volumes)} volumes of {len({volume['person'] for volume in volumes})} people. "
        f"Commit: {', '.join(commits)}."
    )
    verdicts, evidence = verdict_tables(results)
    sections = {
        "Verdicts": verdicts,
        "Table I beside the paper's": beside_the_paper(results),
        "Table I": table_one(results),
        "Table I by volume (pSNR / SSIM, first seed)": per_volume(results),
        "Fig. 3: trained at σ = 1 (pSNR / SSIM)": levels(results),
        **({} if results.budget.only_table else variants(results)),
        "Evidence for the verdicts": evidence,
        "Training and the learning-rate search": training(results),
    }
    return "\n\n".join([introduction, *(f"## {title}\n\n{body}" for title, body in sections.items())]) + "\n"
