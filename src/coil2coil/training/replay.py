"""Fine-tuning without forgetting: on simulated scans, the network must go on doing what it did at the start.

This is replay with distillation (Li and Hoiem, Learning without Forgetting, ECCV 2016). The simulated scans hold what a
site's own data may lack: other noise, masks, lesions, patterns and flat tissue. The "site" is the user who fine-tunes,
the "teacher" is a frozen copy of the network at the start, and the "drift" is the difference from its output.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy import ndimage

from coil2coil.coils.sense import coil_inner_product
from coil2coil.denoising.normalisation import offset_and_scale
from coil2coil.simulation.anatomy import Slab
from coil2coil.simulation.objects import draw_tissue
from coil2coil.simulation.scans import Spots
from coil2coil.training.data.batches import PATCH_SIDE
from coil2coil.training.data.examples import Example, stack_examples
from coil2coil.training.data.simulated_patches import Sampling, SimulatedPatches
from coil2coil.training.data.split import ScanPart
from coil2coil.training.loop import Batch, Forward, TrainingConfig
from coil2coil.training.networks import Network
from coil2coil.training.networks.noise_level import box_mean

SAMPLING = Sampling(side=PATCH_SIDE, pool=80, patches_per_scan=12, alone=0.25, patterned=0.08)
SITE_SHARE = 0.5
"""The share of the simulated anatomy that is the site's own. The rest is generated."""
WEIGHT = 3.0
"""The loss is log(the site's loss) + WEIGHT · the squared drift in σ. Their balance does not depend on the SNR."""
TOLERATED, LOST_WEIGHT, INVENTED_WEIGHT = 0.1, 20, 40
"""Small detail may grow by TOLERATED σ for free. INVENTED_WEIGHT weighs any further growth, and LOST_WEIGHT any
shrinking. None of that is free, since shrinking faint spots is the easiest way to lower a site's error."""


def _site_anatomy(part: ScanPart, shape: tuple[int, int, int], rng: np.random.Generator) -> np.ndarray:
    """A block of the site's own images in `shape`, blurred and halved in size to lower its noise.

    With it the network cannot tell a simulated scan by its anatomy, and so cannot behave in two ways.
    """
    scan, middle = part.scan, int(rng.choice(part.indices))
    centre = rng.choice(np.argwhere(scan.slice(middle).mask))
    area = [slice(max(0, place - n), place + n) for place, n in zip(centre, shape[1:], strict=True)]
    slices = (scan.slice(index) for index in part.indices if abs(index - middle) <= shape[0] // 2)
    image = np.stack([coil_inner_product(coils.maps[:, *area], coils.images[:, *area]) for coils in slices])
    image = np.abs(ndimage.gaussian_filter(image, rng.uniform(0.6, 1), axes=(1, 2)))[: shape[0], ::2, ::2]
    image = np.pad(image, [(0, wanted - n) for wanted, n in zip(shape, image.shape, strict=True)], "reflect")
    _, scale = offset_and_scale(image, "scale")
    return image / scale


def _draw_anatomy(
    parts: Sequence[ScanPart], shape: tuple[int, int, int], snr: float, large_voxels: bool, rng: np.random.Generator
) -> Slab:
    is_own = rng.random() < SITE_SHARE
    image = _site_anatomy(parts[int(rng.integers(len(parts)))], shape, rng) if is_own else draw_tissue(shape, rng)
    return Slab(image, snr, thin=rng.random() < 0.5)


def _drift(output: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    """The mean squared difference between the network's `output` and the teacher's, both in units of σ.

    Small detail that is lost or invented weighs extra, since dots and lesions fill few pixels. Detail is an image's
    absolute difference from its mean over 5 × 5 pixels.
    """
    now, before = ((image - box_mean(image, 5)).abs() for image in (output, wanted))
    lost, invented = torch.relu(before - now), torch.relu(now - before - TOLERATED)
    return torch.mean((output - wanted) ** 2 + LOST_WEIGHT * lost**2 + INVENTED_WEIGHT * invented**2)


def with_replay(
    config: TrainingConfig, teacher: Network, parts: Sequence[ScanPart], size: int, seed: list[int]
) -> TrainingConfig:
    """Add `size` simulated patches to each batch, and to the loss their drift from what `teacher` makes of them."""
    sampling = replace(SAMPLING, neighbours=teacher.neighbours)
    simulated = SimulatedPatches(partial(_draw_anatomy, parts), size, [*seed, 3], sampling, Spots())
    teacher.eval().requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def batches(step: int) -> Example:
        """The simulated patches come last. Their weight is 1/σ, and the site's other arrays mean nothing there."""
        own, extra = config.batches(step).arrays(), stack_examples(simulated(step))
        assert extra.noise is not None
        added = {name: np.ones_like(array, shape=(size, *array.shape[1:])) for name, array in own.items()}
        added |= {"input": extra.input, "weight": 1 / np.where(extra.noise > 0, extra.noise, np.inf)}
        return Example(**{name: np.concatenate([array, added[name]]) for name, array in own.items()})

    def loss(network: Forward, batch: Batch) -> torch.Tensor:
        output, own = network(batch["input"]), {name: tensor[:-size] for name, tensor in batch.items()}
        wanted = teacher.to(output.device)(batch["input"][-size:])
        per_sigma = batch["weight"][-size:]
        drift = _drift(output[-size:] * per_sigma, wanted * per_sigma)
        return torch.log(config.loss(lambda _: output[:-size], own) + 1e-12) + WEIGHT * drift

    return replace(config, batches=batches, loss=loss)
