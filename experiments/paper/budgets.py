"""How much the experiments may cost."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Budget:
    name: str
    steps: int | None = None
    epochs: int | None = None
    """In place of `steps`."""
    preset: str | None = None
    batch_size: int = 8
    network: str = "dncnn3-folded"
    """Shared by all methods but SSDN."""
    size: str = "-folded"
    """The ending of the names of the networks that compare the kernel sizes."""
    ssdn: str = "ssdn-medium"
    rates: tuple[float, ...] = (4e-3,)
    short_share: float = 0.25
    """The length of a run of the learning-rate search, and of a fine-tuning, over that of a full run."""
    real_share: float = 0.125
    """The same for the runs on real scans, of which only fastMRI has many."""
    seeds: tuple[int, ...] = (0, 1)
    """Of the methods whose gaps are small. The other runs have only the first."""
    correlations: tuple[float, ...] = (0.2, 0.5)
    coil_counts: tuple[int, ...] = (4, 32)
    only_table: bool = False


_FULL_SIZE = {"network": "dncnn5", "size": "", "ssdn": "ssdn"}
CPU = Budget("cpu", steps=1500)
SMOKE = Budget(
    "smoke", 4, batch_size=2, network="dncnn3-tiny", size="-tiny", ssdn="ssdn-tiny", rates=(1e-3, 3e-3), seeds=(0,),
    coil_counts=(2, 8),
)  # fmt: skip
GPU = replace(CPU, name="gpu", steps=8000, batch_size=16, rates=(1e-3,), seeds=(0,), only_table=True, **_FULL_SIZE)
PAPER = Budget(
    "paper", epochs=100, preset="paper", rates=(3e-5, 1e-4, 3e-4), real_share=1,
    correlations=(0, 0.1, 0.2, 0.3, 0.4, 0.5), coil_counts=(2, 4, 8, 16, 32), **_FULL_SIZE,
)  # fmt: skip
BUDGETS = {budget.name: budget for budget in (SMOKE, CPU, GPU, PAPER)}
