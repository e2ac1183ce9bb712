"""The optimiser, the schedule of its learning rate, and the clipping of gradients.

The paper's preset follows Park et al., arXiv 2208.07552. All other runs use SOAP.
"""

import torch

from coil2coil.training.networks import Network
from coil2coil.training.options import TrainingOptions
from coil2coil.training.soap import Soap

PAPER_RATE = 1e-4
PAPER_DECAY_PER_EPOCH = 0.87
FINE_TUNING_RATE = 5e-4
FROM_SCRATCH_RATE = 3e-3
WARM_UP_STEPS = 30
DECAY_SHARE = 0.7
"""The last part of a run, over which the learning rate falls linearly to zero."""
MAX_GRADIENT_NORM = 1.0


def peak_rate(options: TrainingOptions) -> float:
    """Return the highest learning rate of the run."""
    if options.learning_rate:
        return options.learning_rate
    if options.is_paper:
        return PAPER_RATE
    return FINE_TUNING_RATE if options.start_file else FROM_SCRATCH_RATE


def build_optimiser(options: TrainingOptions, network: Network) -> torch.optim.Optimizer:
    kind = torch.optim.Adam if options.is_paper else Soap
    return kind(network.parameters(), lr=peak_rate(options))


def max_gradient(options: TrainingOptions) -> float | None:
    """Return the norm that gradients are clipped to. The paper does not clip them."""
    return None if options.is_paper else MAX_GRADIENT_NORM


def learning_rate(options: TrainingOptions, steps_per_epoch: int, step: int, share: float) -> float:
    """Return the learning rate at a step, when this share of the run is done.

    The paper's is peak·0.87^epoch. Ours is peak·min((step + 1) / 30, 1, (1 − share) / 0.7): it warms up, holds, and
    then falls to zero at the end of the run.
    """
    if options.is_paper:
        return peak_rate(options) * PAPER_DECAY_PER_EPOCH ** (step // steps_per_epoch)
    return peak_rate(options) * min((step + 1) / WARM_UP_STEPS, 1, (1 - share) / DECAY_SHARE)
