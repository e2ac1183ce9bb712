"""The stages of the bundled model's training. Each goes on from the one before, and the first from random weights."""

from dataclasses import dataclass, field

from coil2coil.simulation.scans import Spots
from coil2coil.training.data.simulated_patches import Sampling

WARM_UP_STEPS = 150


@dataclass(frozen=True)
class Stage:
    name: str
    steps: int
    first_rate: float
    last_rate: float
    relabel: bool = True
    """Estimate the anatomy's own noise afresh, with the model of the stage before."""
    adjacent_share: float = 0.25
    """The share of each batch on which the branch for adjacent slices learns."""
    sampling: Sampling = field(default_factory=Sampling)
    spots: Spots = field(default_factory=Spots)

    def rate(self, step: int, share: float) -> float:
        """The learning rate: a warm-up, on a straight line from the first rate to the last."""
        return min(1, (step + 1) / WARM_UP_STEPS) * (self.first_rate + share * (self.last_rate - self.first_rate))


STAGES = (
    Stage("rough", 2500, 2.5e-3, 2.5e-3),
    Stage("main", 7000, 1.8e-3, 1.8e-3),
    Stage("decay", 23_000, 1.8e-3, 2e-4),
    Stage("finish", 2500, 2e-4, 0, relabel=False),
)
