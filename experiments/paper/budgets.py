"""The budgets: how large the networks are, how long they train, and how many variants are tried."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Budget:
    """One size of the experiments. A results file stores these fields under their names.

    Attributes:
        name: What the command calls it.
        steps: The length of a full run.
        epochs: The same in epochs, in place of `steps`.
        preset: The preset of `coil2coil train`, if any.
        batch_size: The number of examples in a step.
        network: The network of every method but the two SSDNs.
        size: The suffix of the names of the two networks that compare kernel sizes.
        ssdn: The network of the two SSDNs.
        rates: The learning rates among which short runs choose, on the validation people.
        short_share: The length of such a run, and of a fine-tuning, as a share of a full run.
        ssdn_short_share: The same for the two SSDNs' choice of a rate. They learn slowly at first, so a few hundred
            steps favour too high a rate.
        real_share: The same for the runs on real raw scans, of which only fastMRI has many.
        seeds: The seeds of the methods whose gaps are small. The other runs have only the first.
        correlations: The largest noise correlations between channels that are tried.
        coil_counts: The numbers of coils that are tried.
        only_table: Whether only the runs of Table I are made.
        transfer_rates: The learning rates of the transfer-learning sweep, as multiples of that of a full run.
        transfer_shares: Its lengths, as shares of a full run. Every rate is tried with every length.
        max_doublings: How often the length may be doubled in search of convergence.
        core_hours: How much training that search may use.
    """

    name: str
    steps: int | None = None
    epochs: int | None = None
    preset: str | None = None
    batch_size: int = 8
    network: str = "dncnn3-folded"
    size: str = "-folded"
    ssdn: str = "ssdn-medium"
    rates: tuple[float, ...] = (2e-3, 4e-3, 8e-3)
    short_share: float = 0.25
    ssdn_short_share: float = 0.25
    real_share: float = 0.125
    seeds: tuple[int, ...] = (0, 1)
    correlations: tuple[float, ...] = (0.2, 0.5)
    coil_counts: tuple[int, ...] = (4, 32)
    only_table: bool = False
    transfer_rates: tuple[float, ...] = ()
    transfer_shares: tuple[float, ...] = ()
    max_doublings: int = 0
    core_hours: float = 0.0

    def can_continue(self, other: "Budget") -> bool:
        """Say whether this budget makes all of another's runs in the same way, and differs only by making more."""
        extras = ("name", "transfer_rates", "transfer_shares", "max_doublings", "core_hours")
        with_its_extras = replace(self, **{name: getattr(other, name) for name in extras})
        return with_its_extras == other and self.max_doublings >= other.max_doublings


_FULL_SIZE = {"network": "dncnn5", "size": "", "ssdn": "ssdn"}
SMOKE = Budget(
    "smoke",
    steps=4,
    batch_size=2,
    network="dncnn3-tiny",
    size="-tiny",
    ssdn="ssdn-tiny",
    rates=(1e-3, 3e-3),
    seeds=(0,),
    coil_counts=(2, 8),
    transfer_rates=(1, 0.2),
    transfer_shares=(0.5,),
    max_doublings=1,
    core_hours=1,
)
CPU = Budget(
    "cpu",
    steps=1500,
    ssdn_short_share=1,
    transfer_rates=(1, 0.2, 0.04),
    transfer_shares=(0.25, 0.08, 0.025),
    max_doublings=2,
    core_hours=12,
)
CONVERGED = replace(CPU, name="converged", max_doublings=8)
GPU = Budget("gpu", steps=8000, batch_size=16, rates=(1e-3,), seeds=(0,), only_table=True, **_FULL_SIZE)
PAPER = Budget(
    "paper",
    epochs=100,
    preset="paper",
    rates=(3e-5, 1e-4, 3e-4),
    real_share=1,
    correlations=(0, 0.1, 0.2, 0.3, 0.4, 0.5),
    coil_counts=(2, 4, 8, 16, 32),
    **_FULL_SIZE,
)
BUDGETS = {budget.name: budget for budget in (SMOKE, CPU, CONVERGED, GPU, PAPER)}
