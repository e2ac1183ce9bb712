"""The paper's claims and ours, as comparisons."""

from experiments.paper.design import BASELINES, DECORRELATION, SUPERVISED, UNSEEN, Design, Noise, Run, Test
from experiments.paper.verdicts import Comparison

CLOSE = 1.0
"""dB: "comparable" and "almost the same". In the paper's Table I, C2C is 0.59 dB behind N2CL."""


def _over(label: str, better: Run, worse: Run, test: Test | None = None, **options) -> Comparison:
    return Comparison(label, ((better, test),), ((worse, test),), **options)


def claims(design: Design) -> dict[str, list[Comparison]]:
    """A claim with no comparison cannot be decided by a number."""
    run, budget, networks = design.run, design.budget, design.networks
    c2c, ours = run("c2c"), run("c2c-null")

    def against(methods: tuple[str, ...], sigmas: tuple[float, ...], metric: str = "pSNR", margin: float = 0) -> list:
        return [
            _over(f"c2c − {method}, σ = {sigma}", c2c, run(method), Test(Noise(sigma)), metric=metric, margin=margin)
            for sigma in sigmas
            for method in methods
        ]

    most = max(budget.correlations)
    fewest_coils, most_coils = min(budget.coil_counts), max(budget.coil_counts)
    gap_grows = Comparison(
        f"n2cl − c2c, at {fewest_coils} coils less at {most_coils}",
        ((design.with_coils("n2cl", fewest_coils), None), (design.with_coils("c2c", most_coils), None)),
        ((design.with_coils("c2c", fewest_coils), None), (design.with_coils("n2cl", most_coils), None)),
    )
    seen, tuned, _ = design.transfer.values()
    return {
        "C2C beats the five self-supervised methods in pSNR": against(BASELINES, (1.0,)),
        "C2C beats them in SSIM": against(BASELINES, (1.0,), "SSIM"),
        "C2C is comparable to supervised training": against(SUPERVISED, (1.0,), margin=-CLOSE),
        "C2C beats the five at other noise levels too": against(BASELINES, (0.5, 1.5)),
        "C2C stays comparable to supervised training there": against(SUPERVISED, (0.5, 1.5), margin=-CLOSE),
        "Decorrelation helps where the channels' noise is correlated": [
            _over(f"with − without, at {most}", *(design.correlated(name, most) for name in DECORRELATION))
        ],
        "It helps where the coils are also in phase": [_over(f"with − without, at {most}", *design.in_phase)],
        "Training fails without sensitivity normalisation": [
            _over("with − without", c2c, run("c2c-unnormalised"), margin=CLOSE)
        ],
        "On real DICOM, C2C leaves the least structure in the residual (no truth: see Fig. 5)": [],
        "5×5 kernels beat 3×3": [_over("5×5 − 3×3", networks["5×5"], networks["3×3"])],
        "With 3×3 kernels C2C still beats SSDN": [_over("3×3 − ssdn", networks["3×3"], run("ssdn"))],
        "A U-Net does almost the same as DnCNN": [
            _over("U-Net − 5×5", networks["U-Net"], networks["5×5"], margin=-CLOSE),
            _over("5×5 − U-Net", networks["5×5"], networks["U-Net"], margin=-CLOSE),
        ],
        "Denoising two half-coil images and averaging is worse": [
            Comparison("all coils − halves", ((c2c, None),), ((c2c, Test(halves=True)),))
        ],
        "Few coils degrade C2C": [gap_grows],
        "Fine-tuning on little data helps an unseen contrast": [
            _over(f"fine-tuned − never seen, on {UNSEEN}", tuned, seen, contrast=UNSEEN)
        ],
        "Ours: c2c-null is within 0.3 dB of supervised training": [
            _over(
                "c2c-null − n2cl, on the optimal combination", ours, design.optimal[0], Test(optimal=True), margin=-0.3
            )
        ],
        "Ours: c2c-null is ahead of C2C": [_over("c2c-null − c2c", ours, c2c)],
    }
