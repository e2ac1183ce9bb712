"""The paper's claims and ours, each as the comparisons that it needs. The margins were fixed before their runs."""

from experiments.paper.design import (
    BASELINES,
    DECORRELATION_METHODS,
    ON_REAL_REPEATS,
    SUPERVISED,
    UNSEEN_CONTRAST,
    Noise,
    Run,
    Test,
)
from experiments.paper.metrics import Metric
from experiments.paper.results import Results
from experiments.paper.verdicts import Comparison, Term

COMPARABLE_DB = 1.0
"""The margin of "comparable", "almost the same" and "fails". In the paper's Table I, C2C is 0.59 dB behind N2CL."""
NULL_PAIR_MARGIN_DB = 0.3
"""How far behind supervised training we claim that c2c-null is at most."""
STRUCTURE_MARGIN = 0.0
"""On real repeats, each rival's residual must correlate with the anatomy by this much more than C2C's does."""
REAL_GAIN_MARGIN_DB = -COMPARABLE_DB
"""There C2C's gain less each rival's must exceed this, so that a clean residual is not bought by denoising less."""


def _ahead(label: str, better: Run, worse: Run, test: Test | str | None = None, **options) -> Comparison:
    """State that one run scores higher than another on the same test."""
    return Comparison(label, (Term(better, test),), (Term(worse, test),), **options)


def claims(results: Results) -> dict[str, list[Comparison]]:
    """Return the claims in the order of their numbers."""
    design, budget = results.design, results.budget
    run, networks = design.run, design.networks
    c2c = run("c2c")

    def c2c_against(methods: tuple[str, ...], sigmas: tuple[float, ...], **options) -> list[Comparison]:
        return [
            _ahead(f"c2c − {method}, σ = {sigma}", c2c, run(method), Test(Noise(sigma)), **options)
            for sigma in sigmas
            for method in methods
        ]

    correlation = max(budget.correlations)
    correlated = [design.correlated(method, correlation) for method in DECORRELATION_METHODS]
    few, many = min(budget.coil_counts), max(budget.coil_counts)
    gap_widens = Comparison(
        f"n2cl − c2c, at {few} coils less at {many}",
        plus=(Term(design.with_coils("n2cl", few)), Term(design.with_coils("c2c", many))),
        minus=(Term(design.with_coils("c2c", few)), Term(design.with_coils("n2cl", many))),
    )
    on_real_scans = []
    for method in BASELINES:
        rival = run(method)
        on_real_scans += [
            _ahead(f"{method} − c2c", rival, c2c, ON_REAL_REPEATS, metric=Metric.STRUCTURE, margin=STRUCTURE_MARGIN),
            _ahead(f"c2c − {method}", c2c, rival, ON_REAL_REPEATS, metric=Metric.GAIN, margin=REAL_GAIN_MARGIN_DB),
        ]
    fine_tuning_helps = _ahead(
        f"fine-tuned − never seen, on {UNSEEN_CONTRAST}",
        results.chosen_fine_tuning(),
        design.never_seen,
        contrast=UNSEEN_CONTRAST,
    )
    null_pair_is_close = _ahead(
        "c2c-null − n2cl, on the optimal combination",
        run("c2c-null"),
        design.optimal[0],
        Test(optimal=True),
        margin=-NULL_PAIR_MARGIN_DB,
    )
    return {
        "C2C beats the five self-supervised methods in pSNR": c2c_against(BASELINES, (1.0,)),
        "C2C beats them in SSIM": c2c_against(BASELINES, (1.0,), metric=Metric.SSIM),
        "C2C is comparable to supervised training": c2c_against(SUPERVISED, (1.0,), margin=-COMPARABLE_DB),
        "C2C beats the five at other noise levels too": c2c_against(BASELINES, (0.5, 1.5)),
        "C2C stays comparable to supervised training there": c2c_against(SUPERVISED, (0.5, 1.5), margin=-COMPARABLE_DB),
        "Decorrelation helps where the channels' noise is correlated": [
            _ahead(f"with − without, at {correlation}", *correlated)
        ],
        "It helps where the coils are also in phase": [_ahead(f"with − without, at {correlation}", *design.in_phase)],
        "Training fails without sensitivity normalisation": [
            _ahead("with − without", c2c, run("c2c-unnormalised"), margin=COMPARABLE_DB)
        ],
        "On real scans, C2C leaves the least structure in the residual": on_real_scans,
        "5×5 kernels beat 3×3": [_ahead("5×5 − 3×3", networks["5×5"], networks["3×3"])],
        "With 3×3 kernels C2C still beats SSDN": [_ahead("3×3 − ssdn", networks["3×3"], run("ssdn"))],
        "A U-Net does almost the same as DnCNN": [
            _ahead("U-Net − 5×5", networks["U-Net"], networks["5×5"], margin=-COMPARABLE_DB),
            _ahead("5×5 − U-Net", networks["5×5"], networks["U-Net"], margin=-COMPARABLE_DB),
        ],
        "Denoising two half-coil images and averaging is worse": [
            Comparison("all coils − halves", (Term(c2c),), (Term(c2c, Test(halves=True)),))
        ],
        "Few coils degrade C2C": [gap_widens],
        "Fine-tuning on little data helps an unseen contrast": [fine_tuning_helps],
        "Ours: c2c-null is within 0.3 dB of supervised training": [null_pair_is_close],
        "Ours: c2c-null is ahead of C2C": [_ahead("c2c-null − c2c", run("c2c-null"), c2c)],
    }
