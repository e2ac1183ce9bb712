"""Fine-tuning without forgetting: on generated scans, the network must go on doing what it did at the start."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch

from coil2coil.denoising.neighbours import with_neighbours
from coil2coil.training.batches import PATCH
from coil2coil.training.drills import drill
from coil2coil.training.examples import Example, crop, stack
from coil2coil.training.loop import Batch, Course, Forward
from coil2coil.training.networks import Network
from coil2coil.training.networks.noise_level import box
from coil2coil.training.split import Part

POOL, STEPS_PER_DRILL = 80, 3
ALONE = 0.25
"""The share of patches that have no neighbours."""
WEIGHT = 3.0
"""Of the squared drift in noise deviations, beside the log of the site's loss. Neither depends on the SNR."""
TOLERATED, LOST, INVENTED = 0.1, 20, 40
"""Small detail may grow by this many standard deviations of the noise, and the other two weigh what it loses and what
it gains beyond that. No loss is tolerated, since shrinking faint spots is the easiest way to lower a site's error."""


def _drift(output: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    """A mean square alone would overlook dots and lesions, which fill few pixels."""
    now, before = ((image - box(image, 5)).abs() for image in (output, wanted))
    lost, invented = torch.relu(before - now), torch.relu(now - before - TOLERATED)
    return torch.mean((output - wanted) ** 2 + LOST * lost**2 + INVENTED * invented**2)


def with_replay(course: Course, teacher: Network, parts: Sequence[Part], size: int, seed: list[int]) -> Course:
    """Each batch gains `size` generated patches, whose label is what `teacher` makes of them."""
    drills = lru_cache(2 * POOL)(lambda number: drill(parts, np.random.default_rng([*seed, 3, number])))
    teacher.eval().requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def patch_of(number: int, rng: np.random.Generator) -> Example:
        image, deviation = drills(number)
        near = teacher.neighbours * (rng.random() > ALONE)
        slices = with_neighbours(image, int(rng.integers(len(image))), teacher.neighbours, near)
        ones = np.ones_like(slices[:1])
        return crop(Example(slices, 0 * ones, ones / deviation, ones), PATCH, rng)

    def batches(step: int) -> Example:
        rng, own = np.random.default_rng([*seed, 4, step]), course.batches(step)
        extra = stack([patch_of(step // STEPS_PER_DRILL + int(n), rng) for n in rng.integers(POOL, size=size)])
        return Example(**{name: np.concatenate([a, extra.arrays()[name]]) for name, a in own.arrays().items()})

    def loss(network: Forward, batch: Batch) -> torch.Tensor:
        output, own = network(batch["input"]), {name: tensor[:-size] for name, tensor in batch.items()}
        wanted = teacher.to(output.device)(batch["input"][-size:])
        drift = _drift(*(image * batch["weight"][-size:] for image in (output[-size:], wanted)))
        return torch.log(course.loss(lambda _: output[:-size], own) + 1e-12) + WEIGHT * drift

    return replace(course, batches=batches, loss=loss)
