"""One simulated scan for training, from the choice of an object to the exported images and their labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from coil2coil.simulation.acquisition import Export, acquire
from coil2coil.simulation.anatomy import Slab
from coil2coil.simulation.fine_structure import LEAST_TISSUE, add_spots, add_vessels
from coil2coil.simulation.kspace_filters import draw_zero_filling
from coil2coil.simulation.noise_maps import g_factor, noisy_centre
from coil2coil.simulation.objects import as_principal_component, draw_phantom, draw_tissue
from coil2coil.simulation.post_processing import post_process
from coil2coil.simulation.probabilities import PROBABILITIES
from coil2coil.simulation.random_draws import log_uniform, smooth_field

SHAPE = (14, 112, 112)
"""The most slices, rows and columns of a scan."""
AIR_WEIGHT = 0.1
"""Air counts for little in training: it is easy, and nobody measures it."""

Anatomy = Callable[[tuple[int, int, int], float, bool, np.random.Generator], Slab]
"""Draws a slab from its largest shape, the wanted SNR, whether its voxels should be large, and a generator."""


@dataclass(frozen=True)
class Spots:
    """The small lesions in every scan. A norm is a spot's L2 norm in σ, as a range.

    These numbers set the trade between lesions that are kept and noise that becomes a dot, and were tuned on both.
    """

    density: float = 9e-4
    """Per voxel. They are many, so that they are learned well."""
    thick_norms: tuple[float, float] = (5.2, 13)
    thin_norms: tuple[float, float] = (6.2, 13)
    thick_weight: float = 3.3
    """How much more a spot's error counts. In a thick slice no neighbour shows it, so it is the easiest to lose."""
    thin_weight: float = 1.4
    decoy_density: float = 2.6e-3
    """Decoys are spots in the input alone, as noise draws them now and then. They teach where to draw the line."""
    decoy_norms: tuple[float, float] = (2.5, 3.4)
    min_snr: float = 0
    """Noisier scans get no spots. The noise floor hides a dark spot there, so a network would learn to invent them."""
    exact: bool = False
    """Whether norms are in the local σ, and a decoy's norm includes the noise under it. That draws a sharper line."""


@dataclass(frozen=True)
class SimulatedScan:
    export: Export
    related: bool
    """Whether its slices tell something about each other."""
    thin: bool
    """Whether they are so alike that one pass of the network may denoise several."""


def _draw_snr(rng: np.random.Generator, shares: tuple[float, float, float], highest: float) -> float:
    """A low, a usual or a high SNR, with these shares."""
    return log_uniform(rng, *[(2, 4), (4, 35), (35, highest)][rng.choice(3, p=shares)])


def draw_object(anatomy: Anatomy, shape: tuple[int, int, int], rng: np.random.Generator) -> Slab:
    """A phantom, generated tissue, or anatomy that may be blurred or turned into a principal component."""
    if rng.random() < PROBABILITIES.phantom:
        return Slab(draw_phantom(shape, rng), _draw_snr(rng, (0.04, 0.5, 0.46), 1500), related=rng.random() < 0.65)
    snr = _draw_snr(rng, (0.08, 0.8, 0.12), 300)
    if rng.random() < PROBABILITIES.generated_tissue:
        return Slab(draw_tissue(shape, rng), snr)
    slab = anatomy(shape, snr, rng.random() < PROBABILITIES.large_voxels, rng)
    if rng.random() < (0.5 if slab.thin else 0.2):  # Long echo trains, motion and resampling all blur.
        width = rng.uniform(0.35, 0.8)
        across = width * (rng.uniform(1, 1.5) if slab.thin else slab.related)
        slab = replace(slab, image=ndimage.gaussian_filter(slab.image, (across, width, width)))
    if rng.random() < PROBABILITIES.principal_component:
        snr = log_uniform(rng, 25, 80)
        return replace(slab, image=as_principal_component(slab.image, snr, rng), snr=snr)
    return slab


def _noise_map(signal: np.ndarray, sigma: float, is_small_matrix: bool, rng: np.random.Generator) -> np.ndarray:
    """σ at each pixel, (rows, columns), which is `sigma` on average.

    A small matrix stands for EPI, which is often noisiest in the centre.
    """
    field = np.full(signal.shape[1:], sigma, np.float32)
    if rng.random() < PROBABILITIES.noisy_centre * (3 if is_small_matrix else 1):
        field *= noisy_centre(signal, rng)
    if rng.random() < PROBABILITIES.g_factor:
        field *= g_factor(field.shape, rng)
    return field


def draw_scan(anatomy: Anatomy, spots: Spots, rng: np.random.Generator) -> SimulatedScan:
    """Draw an object, add vessels and spots, scan it, and export it. The result is no larger than SHAPE."""
    zoom = draw_zero_filling(rng)
    is_cropped = rng.random() < PROBABILITIES.small_field_of_view
    rows, columns = ((rng.integers(48, 73, 2) if is_cropped else SHAPE[1:]) / zoom).astype(int).tolist()
    slab = draw_object(anatomy, (SHAPE[0], rows, columns), rng)

    signal, sigma = slab.image, 1 / slab.snr
    if rng.random() < PROBABILITIES.bias_field:
        signal = signal * np.exp(rng.uniform(0, 0.3) * smooth_field(signal.shape[1:], rng))
    if rng.random() < PROBABILITIES.vessels:
        signal = add_vessels(signal, sigma, rng)
    norms = sigma * np.array(spots.thin_norms if slab.thin else spots.thick_norms)
    density = spots.density if slab.snr >= spots.min_snr else 0
    spotted = add_spots(signal, norms, density * rng.choice([0.3, 1, 1, 2]), rng)
    decoys = add_spots(spotted, sigma * np.array(spots.decoy_norms), spots.decoy_density * slab.thin, rng) - spotted
    spot_weight = np.float32(spots.thin_weight if slab.thin else spots.thick_weight)
    weight = np.where(np.abs(spotted - signal) > 0.7 * sigma, spot_weight, 1)

    shape = tuple(round(n * factor) for n, factor in zip(signal.shape[1:], zoom, strict=True))
    noise = _noise_map(spotted, sigma, max(shape) < 100 and not is_cropped, rng)
    if spots.exact:
        local = noise / np.float32(sigma)
        spotted, decoys = np.maximum(signal + local * (spotted - signal), 0), local * decoys
    export = acquire(spotted, decoys, noise, weight, shape, rng, decoys_replace_noise=spots.exact)
    export = post_process(export, rng)
    tissue = ndimage.maximum_filter(export.label > LEAST_TISSUE, (1, 5, 5))
    weight = np.where(tissue, export.weight, np.float32(AIR_WEIGHT)) * (export.input != 0)
    return SimulatedScan(replace(export, weight=weight), slab.related, slab.related and slab.thin)
