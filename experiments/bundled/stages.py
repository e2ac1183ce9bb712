"""The stages of the bundled model's training. Each goes on from the one before, and the first from random weights."""

from dataclasses import dataclass, field, replace
from functools import partial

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
    adjacent_depth: int = 1
    """That branch's number of blocks. Those that the stage before lacked start from random weights."""
    featureless: float = 0
    """The share of the anatomy that is replaced by uniform tissue, which is how a series' weak components look."""
    sampling: Sampling = field(default_factory=Sampling)
    spots: Spots = field(default_factory=Spots)

    def rate(self, step: int, share: float) -> float:
        """The learning rate: a warm-up, on a straight line from the first rate to the last."""
        return min(1, (step + 1) / WARM_UP_STEPS) * (self.first_rate + share * (self.last_rate - self.first_rate))


FEW_PATTERNS = Sampling(patterned=0.09)
HEAVY_SPOTS = Spots(thick_weight=4, thin_weight=2.4)
FAINT_SPOTS = Spots(thick_weight=4, thin_weight=4, thin_norms=(5.8, 11))
PLAIN_SPOTS = Spots(thick_weight=3.3, thin_weight=3.3, thin_norms=(6.6, 11), decoy_norms=(2.6, 3.7), min_snr=6)
"""Raising the faintest spot's norm keeps the network from taking the strongest clumps of noise for spots."""
WEIGHTY_SPOTS = replace(PLAIN_SPOTS, thin_weight=5.5, thin_norms=(6.7, 10), decoy_norms=(2.5, 3.4))
EXACT_SPOTS = replace(
    PLAIN_SPOTS, thin_weight=4, thin_norms=(6.2, 11), decoy_density=8e-4, decoy_norms=(3.8, 5.2), exact=True
)
MORE_LESIONS = replace(EXACT_SPOTS, thick_weight=5, thin_weight=4.5, thick_norms=(5, 11), decoy_norms=(3.7, 5.1))
FEWER_DOTS = replace(EXACT_SPOTS, thick_weight=4.4, thick_norms=(5.1, 11.5), decoy_norms=(3.8, 5.35))
"""These two lie on either side of where the finished model draws the line between a faint lesion and noise."""

late_stage = partial(Stage, relabel=False, adjacent_share=0.5, adjacent_depth=3, sampling=FEW_PATTERNS)
"""The branch denoises two in three thin slices, so it grows, and learns from all the thin slices of a batch."""

STAGES = (
    Stage("rough", 2500, 2.5e-3, 2.5e-3),
    Stage("main", 7000, 1.8e-3, 1.8e-3),
    Stage("decay", 9200, 1.8e-3, 1.16e-3),
    # Spots fill few pixels and are learned slowly, so from here on they count for more.
    Stage("spots", 7000, 1.16e-3, 7.89e-4, sampling=FEW_PATTERNS, spots=HEAVY_SPOTS),
    Stage("faint_spots", 13_000, 7.89e-4, 1e-4, relabel=False, sampling=FEW_PATTERNS, spots=FAINT_SPOTS),
    Stage("finish", 2200, 1.5e-4, 0, relabel=False, sampling=FEW_PATTERNS, spots=PLAIN_SPOTS),
    Stage("threshold", 1000, 8e-5, 0, relabel=False, sampling=FEW_PATTERNS, spots=WEIGHTY_SPOTS),
    # The rate rises once more, and then falls to zero through these stages.
    late_stage("three_slices", 8457, 9e-4, 9e-4, relabel=True, spots=WEIGHTY_SPOTS),
    late_stage("exact_spots", 5330, 9e-4, 7.5009e-4, spots=EXACT_SPOTS),
    late_stage("featureless", 12_860, 7.5009e-4, 4.0558e-4, featureless=0.05, spots=EXACT_SPOTS),
    late_stage("lesions", 9947, 4.0558e-4, 1.2735e-4, featureless=0.04, spots=MORE_LESIONS),
    late_stage("balance", 4500, 1.2735e-4, 0, featureless=0.05, spots=FEWER_DOTS),
    late_stage("last", 1500, 6e-5, 0, featureless=0.04, spots=MORE_LESIONS),
)
