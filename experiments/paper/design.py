"""The design of the experiments: which models are trained, on what, and what each is tested on.

A results file knows each run and each test by its `str`, so those texts must not change.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from enum import StrEnum

from experiments.paper.ablation_ladder import DESCRIPTIONS, Rung
from experiments.paper.budgets import Budget

SUPERVISED = ("n2cl", "n2n")
BASELINES = ("n2v", "n2self", "n2same", "n2n-cs", "ssdn")
"""The paper's five self-supervised rivals."""
METHODS = (*SUPERVISED, "c2c", *BASELINES, "ssdn-local", "c2c-null")
"""The rows of Table I: the paper's, and then our two."""
SSDN_METHODS = ("ssdn", "ssdn-local")
SEEDED_METHODS = ("n2cl", "c2c", "c2c-null")
"""These are trained with every seed of the budget."""
CONVERGED_METHODS = ("n2cl", "c2c", "c2c-null", *SSDN_METHODS)
"""These are trained for longer and longer, until the gaps between them stand still."""
COIL_METHODS = ("n2cl", "c2c")
DECORRELATION_METHODS = ("c2c", "c2c-dependent")
TEST_SIGMAS = (0.5, 1.0, 1.5)
UNSEEN_CONTRAST = "T1"


class Role(StrEnum):
    """What a person's scans are used for."""

    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


class Subset(StrEnum):
    """Which of the training volumes a run is given."""

    ALL = "all"
    SEEN = "seen"
    """All but those of the unseen contrast."""
    FEW = "few"
    """A few of the unseen contrast alone."""


class Variant(StrEnum):
    """A change to a method's usual settings."""

    PUBLISHED_WEIGHT = "published"
    """Noise2Same with its published λ."""
    OPTIMAL = "optimal"
    """The coils are combined as `coil2coil denoise` does, and not as the paper does."""
    STANDARDISED = "standardised"
    """Each volume is standardised, as in the paper."""


@dataclass(frozen=True)
class Noise:
    """One setting of the paper's noise simulation.

    Attributes:
        sigma: Each channel's noise over its mean signal, before the corpus's own `noise_scale`.
        correlation: The largest correlation between two channels' noise.
        coils: The number of coils. With None, a raw scan keeps its own, and a magnitude volume gets as many as most of
            fastMRI's scans have.
        in_phase: Whether the coils' sensitivities all have the same phase.
        exact: Whether training has the true maps and covariance, in place of estimated ones.
    """

    sigma: float = 1.0
    correlation: float = 0.2
    coils: int | None = None
    in_phase: bool = False
    exact: bool = False

    def __str__(self) -> str:
        parts = [f"sigma{self.sigma:g}", f"correlation{self.correlation:g}"]
        if self.coils:
            parts.append(f"coils{self.coils}")
        if self.in_phase:
            parts.append("in-phase")
        if self.exact:
            parts.append("exact")
        return "-".join(parts)


STANDARD = Noise()
EXACT = Noise(exact=True)


@dataclass(frozen=True)
class Test:
    """One way of scoring a model on simulated noise.

    Attributes:
        noise: The noise on the scored volumes.
        people: Whose volumes they are.
        halves: Whether two half-coil images are denoised and combined, in place of the all-coil image.
        optimal: Whether the coils are combined as `coil2coil denoise` does, and not as the paper does.
        contrast: If this is set, only volumes of this contrast are scored.
    """

    noise: Noise = STANDARD
    people: Role = Role.TEST
    halves: bool = False
    optimal: bool = False
    contrast: str | None = None

    def __str__(self) -> str:
        parts = [self.people, str(self.noise)]
        if self.halves:
            parts.append("halves")
        if self.optimal:
            parts.append("optimal")
        if self.contrast:
            parts.append(self.contrast)
        return "-".join(parts)


ON_VALIDATION = Test(people=Role.VALIDATION)
ON_UNSEEN_VALIDATION = Test(people=Role.VALIDATION, contrast=UNSEEN_CONTRAST)
ON_REAL_REPEATS = "real-repeats"
"""The name under which a run's scores on real repeated scans stand beside those of its tests."""


@dataclass(frozen=True)
class Tuning:
    """One point of the transfer-learning sweep: a learning rate and a length, both relative to a full run's."""

    rate_factor: float
    share: float


@dataclass(frozen=True)
class Run:
    """One model to train.

    Attributes:
        method: Its `coil2coil train --method`.
        network: Its `--network`.
        noise: The noise that is added to its training data. With None it trains on real raw scans as they are.
        seed: Its seed.
        volumes: The training volumes that it is given.
        start: The run whose model it fine-tunes, if any.
        trial_rate: Its learning rate, if it is a short run of the search for the best one.
        variant: A change to its method, or a rung of the ablation ladder in its place.
        tuning: Its point in the transfer-learning sweep, if it is part of that.
        doublings: It is 2 to this power times as long as a full run.
    """

    method: str
    network: str
    noise: Noise | None = STANDARD
    seed: int = 0
    volumes: Subset = Subset.ALL
    start: "Run | None" = None
    trial_rate: float | None = None
    variant: Variant | Rung | None = None
    tuning: Tuning | None = None
    doublings: int = 0

    def __str__(self) -> str:
        parts = [self.method, self.network, str(self.noise or "real"), self.volumes, str(self.seed)]
        if self.variant:
            parts.append(self.variant)
        if self.start:
            parts.append("tuned")
        if self.trial_rate:
            parts.append(f"rate{self.trial_rate}")
        if self.tuning:
            parts.append(f"factor{self.tuning.rate_factor:g}_share{self.tuning.share:g}")
        if self.doublings:
            parts.append(f"x{2**self.doublings}")
        return "_".join(parts)

    def share(self, budget: Budget) -> float:
        """Return its length over that of a full run."""
        if self.tuning:
            return self.tuning.share
        if self.trial_rate and self.method in SSDN_METHODS:
            return budget.ssdn_short_share
        if self.trial_rate or self.volumes is Subset.FEW:
            return budget.short_share
        return 2**self.doublings if self.noise else budget.real_share

    def doubled(self, doublings: int) -> "Run":
        return replace(self, doublings=doublings)


class Design:
    """The runs of one budget at its own length, by the experiment that they belong to. `convergence` adds longer ones.

    Attributes:
        table: Table I, with the further seeds.
        networks: C2C with each network, by the network's label.
        searched: The runs whose learning rates are searched for.
        never_seen: C2C, trained without the unseen contrast.
        from_scratch_on_few: C2C, trained on a few volumes of that contrast alone.
        fine_tunings: `never_seen`, fine-tuned on those few volumes at each point of the sweep.
        real: The self-supervised methods on real raw scans, for Fig. 5.
        in_phase: C2C with and without decorrelation, on coils that are in phase.
        published_n2same: Noise2Same with its published weight.
        optimal: Supervised training on the optimal combination of the coils, for each seed.
        ladder: The steps from supervised training to C2C, by their descriptions.
    """

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        first_seeds = [self.run(method) for method in METHODS]
        self.table = first_seeds + [
            self.run(method, seed=seed) for seed in budget.seeds[1:] for method in SEEDED_METHODS
        ]
        self.networks = {
            "5×5": self.run("c2c", network=f"dncnn5{budget.size}"),
            "3×3": self.run("c2c", network=f"dncnn3{budget.size}"),
            "U-Net": self.run("c2c", network="unet"),
        }
        other_networks = [] if budget.only_table else list(self.networks.values())
        self.searched = list(dict.fromkeys(first_seeds + other_networks))

        self.never_seen = self.run("c2c", volumes=Subset.SEEN)
        self.from_scratch_on_few = self.run("c2c", volumes=Subset.FEW)
        fine_tuned = replace(self.from_scratch_on_few, start=self.never_seen)
        sweep = [Tuning(factor, share) for factor in budget.transfer_rates for share in budget.transfer_shares]
        self.fine_tunings = [replace(fine_tuned, tuning=tuning) for tuning in sweep] or [fine_tuned]

        self.real = [self.run(method, noise=None) for method in ("c2c", *BASELINES)]
        in_phase = Noise(correlation=max(budget.correlations), in_phase=True)
        self.in_phase = [self.run(method, noise=in_phase) for method in DECORRELATION_METHODS]
        self.published_n2same = self.run("n2same", variant=Variant.PUBLISHED_WEIGHT)
        self.optimal = [self.run("n2cl", variant=Variant.OPTIMAL, seed=seed) for seed in budget.seeds]
        self.ladder = {
            "`n2cl`: the label is clean": self.run("n2cl"),
            "`n2n`: the label is a second noisy magnitude": self.run("n2n"),
            **{DESCRIPTIONS[rung]: self.run("c2c", noise=EXACT, variant=rung) for rung in Rung},
            "the label is the scan's other half, decorrelated": self.run("c2c", noise=EXACT),
            "`c2c`: maps and covariance are estimated": self.run("c2c"),
            "each volume is standardised, as in the paper": self.run("c2c", variant=Variant.STANDARDISED),
        }

    def run(self, method: str, **choices) -> Run:
        """Return a method's run with the budget's network and first seed, unless `choices` name others."""
        network = self.budget.ssdn if method in SSDN_METHODS else self.budget.network
        return Run(method, **{"network": network, "seed": self.budget.seeds[0], **choices})

    def correlated(self, method: str, correlation: float) -> Run:
        return self.run(method, noise=Noise(correlation=correlation))

    def with_coils(self, method: str, n_coils: int) -> Run:
        return self.run(method, noise=Noise(coils=n_coils))

    def rate_trials(self, run: Run) -> list[Run]:
        """Return the short runs that choose a run's learning rate. The ablations take C2C's."""
        method = run.method if run.method in METHODS else "c2c"
        return [self.run(method, network=run.network, trial_rate=rate) for rate in self.budget.rates]

    def tests(self, run: Run) -> list[Test]:
        """Return the tests that a run's model is scored on. A longer run has those of the run that it doubles."""
        run = run.doubled(0)
        if run.trial_rate:
            return [ON_VALIDATION]
        if run.tuning:
            return [Test(), ON_UNSEEN_VALIDATION]
        if run in self.optimal:
            return [Test(optimal=True)]
        if run.variant or run.noise == EXACT:
            return [Test(), ON_VALIDATION]
        tests = [Test(run.noise)] if run.noise else []
        if run in self.table:
            tests = [Test(Noise(sigma)) for sigma in TEST_SIGMAS]
            if run.method == "c2c":
                tests.append(Test(halves=True))
            if run.method in ("c2c", "c2c-null"):
                tests.append(Test(optimal=True))
        if run in self.searched:
            tests.append(ON_VALIDATION)
        return tests

    def stages(self) -> list[list[Run]]:
        """Return every run once. Those of a stage share their data, and depend only on earlier stages."""
        runs = self.table if self.budget.only_table else self.table + self._ablations()
        trials = [trial for run in runs for trial in self.rate_trials(run)]
        stages = defaultdict(list)
        for run in dict.fromkeys(trials + runs):
            stages[run.noise, bool(run.trial_rate), bool(run.start)].append(run)
        return list(stages.values())

    def runs(self) -> list[Run]:
        return [run for stage in self.stages() for run in stage]

    def _ablations(self) -> list[Run]:
        budget = self.budget
        return [
            *self.ladder.values(),
            self.run("c2c-unnormalised"),
            *self.networks.values(),
            *self.optimal,
            self.never_seen,
            *self.fine_tunings,
            self.from_scratch_on_few,
            *self.real,
            self.published_n2same,
            *self.in_phase,
            *(self.correlated(method, limit) for limit in budget.correlations for method in DECORRELATION_METHODS),
            *(self.with_coils(method, n_coils) for n_coils in budget.coil_counts for method in COIL_METHODS),
        ]
