"""Which models are trained, on what, and what each is tested on."""

from dataclasses import dataclass, replace

from experiments.paper.budgets import Budget
from experiments.paper.ladder import RUNGS

SUPERVISED = ("n2cl", "n2n")
BASELINES = ("n2v", "n2self", "n2same", "n2n-cs", "ssdn")
METHODS = (*SUPERVISED, "c2c", *BASELINES, "c2c-null")
REPEATED = ("n2cl", "c2c", "c2c-null")
COIL_METHODS = ("n2cl", "c2c")
DECORRELATION = ("c2c", "c2c-dependent")
SIGMAS = (0.5, 1.0, 1.5)
UNSEEN = "T1"
VARIANTS = {"published": {"fixed_weight": 2.0}, "optimal": {"combines_optimally": True}}
"""Attributes of a method that a run may change."""


@dataclass(frozen=True)
class Noise:
    """One setting of the paper's simulation."""

    sigma: float = 1.0
    correlation: float = 0.2
    coils: int | None = None
    """None keeps a raw scan's own coils, and lays as many as most of fastMRI's have over a magnitude volume."""
    in_phase: bool = False
    exact: bool = False
    """Train with the true maps and covariance, in place of estimated ones."""

    def __str__(self) -> str:
        extras = f"-coils{self.coils}" * bool(self.coils) + "-in-phase" * self.in_phase + "-exact" * self.exact
        return f"sigma{self.sigma:g}-correlation{self.correlation:g}{extras}"


STANDARD, EXACT = Noise(), Noise(exact=True)


@dataclass(frozen=True)
class Test:
    noise: Noise = STANDARD
    people: str = "test"
    halves: bool = False
    """Denoise two half-coil images and combine them, in place of the all-coil image."""
    optimal: bool = False
    """Combine the coils as `coil2coil denoise` does, weighted by their noise, and not as the paper does."""

    def __str__(self) -> str:
        return f"{self.people}-{self.noise}" + "-halves" * self.halves + "-optimal" * self.optimal


@dataclass(frozen=True)
class Run:
    method: str
    network: str
    noise: Noise | None = STANDARD
    """None trains on real scans as they are."""
    seed: int = 0
    volumes: str = "all"
    """Or "seen", which leaves out the unseen contrast, or "few" of that contrast."""
    start: "Run | None" = None
    trial_rate: float | None = None
    """Set in the runs of the learning-rate search."""
    variant: str = ""

    def __str__(self) -> str:
        extras = filter(None, [self.variant, self.start and "tuned", self.trial_rate and f"rate{self.trial_rate}"])
        return "_".join([self.method, self.network, str(self.noise or "real"), self.volumes, str(self.seed), *extras])

    def share(self, budget: Budget) -> float:
        """Its length over that of a full run."""
        if self.trial_rate or self.volumes == "few":
            return budget.short_share
        return 1 if self.noise else budget.real_share


class Design:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.table = [*map(self.run, METHODS), *(self.run(m, seed=seed) for seed in budget.seeds[1:] for m in REPEATED)]
        self.networks = {
            name: self.run("c2c", network=network)
            for name, network in {"5×5": f"dncnn5{budget.size}", "3×3": f"dncnn3{budget.size}", "U-Net": "unet"}.items()
        }
        others = [] if budget.only_table else self.networks.values()
        self.searched = list(dict.fromkeys([*map(self.run, METHODS), *others]))
        seen, few = self.run("c2c", volumes="seen"), self.run("c2c", volumes="few")
        self.transfer = {"never seen": seen, "fine-tuned on few": replace(few, start=seen), "from scratch on few": few}
        self.real = [self.run(method, noise=None) for method in ("c2c", *BASELINES)]
        aligned = Noise(correlation=max(budget.correlations), in_phase=True)
        self.in_phase = [self.run(method, noise=aligned) for method in DECORRELATION]
        self.published_n2same = self.run("n2same", variant="published")
        self.optimal = [self.run("n2cl", variant="optimal", seed=seed) for seed in budget.seeds]
        self.ladder = {
            "`n2cl`: the label is clean": self.run("n2cl"),
            "`n2n`: the label is a second noisy magnitude": self.run("n2n"),
            **{text: self.run("c2c", noise=EXACT, variant=name) for name, text in RUNGS.items()},
            "the label is the scan's other half, decorrelated": self.run("c2c", noise=EXACT),
            "`c2c`: maps and covariance are estimated": self.run("c2c"),
            "each volume is standardised, as in the paper": self.run("c2c", variant="standardised"),
        }

    def run(self, method: str, **choices) -> Run:
        network = self.budget.ssdn if method == "ssdn" else self.budget.network
        return Run(method, **{"network": network, "seed": self.budget.seeds[0], **choices})

    def correlated(self, method: str, correlation: float) -> Run:
        return self.run(method, noise=Noise(correlation=correlation))

    def with_coils(self, method: str, n_coils: int) -> Run:
        return self.run(method, noise=Noise(coils=n_coils))

    def search(self, run: Run) -> list[Run]:
        """The short runs that choose a run's learning rate. The ablations take C2C's."""
        method = run.method if run.method in METHODS else "c2c"
        return [self.run(method, network=run.network, trial_rate=rate) for rate in self.budget.rates]

    def tests(self, run: Run) -> list[Test]:
        if run.trial_rate:
            return [Test(people="validation")]
        if run in self.optimal:
            return [Test(optimal=True)]
        if run.variant or run.noise == EXACT:
            return [Test(), Test(people="validation")]
        tests = [Test(run.noise)] if run.noise else []
        if run in self.table:
            tests = [Test(Noise(sigma)) for sigma in SIGMAS] + [Test(halves=True)] * (run.method == "c2c")
            tests += [Test(optimal=True)] * run.method.startswith("c2c")
        return tests + [Test(people="validation")] * (run in self.searched)

    def stages(self) -> list[list[Run]]:
        """Every run once. Those of a stage share their data, and depend only on earlier stages."""
        budget = self.budget
        runs = [*self.table, *self.ladder.values(), self.run("c2c-unnormalised"), *self.networks.values()]
        runs += [*self.optimal, *self.transfer.values(), *self.real, self.published_n2same, *self.in_phase]
        runs += [self.correlated(method, each) for each in budget.correlations for method in DECORRELATION]
        runs += [self.with_coils(method, n_coils) for n_coils in budget.coil_counts for method in COIL_METHODS]
        runs = self.table if budget.only_table else runs
        stages: dict[tuple, list[Run]] = {}
        trials = [trial for run in runs for trial in self.search(run)]
        for run in dict.fromkeys(trials + runs):
            stages.setdefault((run.noise, bool(run.trial_rate), bool(run.start)), []).append(run)
        return list(stages.values())
