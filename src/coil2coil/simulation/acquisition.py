"""From true signal to the input and the label of a null-space pair, reconstructed as a scanner would.

Linear steps act on both halves of the pair, which keeps their noise independent.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from coil2coil.coils.null_space import null_noise, recorrupt
from coil2coil.coils.white_noise import complex_noise
from coil2coil.simulation.coil_arrays import loop_array, smooth_phase
from coil2coil.simulation.kspace_filters import kspace_window, noise_colour, reconstruct
from coil2coil.simulation.probabilities import PROBABILITIES
from coil2coil.simulation.random_draws import log_uniform

RECORRUPTION = 8.0
"""The a of the pair x̂ + a·z, x̂ − z/a. The label's noise is the input's over a, so the label is nearly clean."""
N_COILS = 2
"""The fewest that have a null space. After whitening and combination, more would give the same statistics."""


@dataclass(frozen=True)
class Export:
    """Magnitude images as a scanner exports them, and the truth about them. All are (slices, rows, columns)."""

    input: np.ndarray
    label: np.ndarray
    noise: np.ndarray
    """σ of one real component of the input's noise."""
    weight: np.ndarray
    """How much each voxel's error counts in training."""


def coil_pair(signal: np.ndarray, sigma: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Scan `signal` with a whitened coil array. Returns the complex input, whose noise has `sigma`, and the label."""
    maps = loop_array(signal.shape[1:], N_COILS, rng)[:, None]
    maps /= np.linalg.norm(maps, axis=0)
    coils = complex_noise((N_COILS, *signal.shape), rng)
    coils *= sigma / np.float32(np.hypot(1, RECORRUPTION))
    coils += maps * (signal * smooth_phase(signal.shape[1:], rng))
    combined = np.sum(maps.conj() * coils, axis=0)
    return np.stack(recorrupt(combined, null_noise(coils, maps, rng), RECORRUPTION))


def less_noise_beneath(spots: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Rescale each separate spot d to d·(1 − ⟨d, n⟩ / ⟨d, d⟩), for the noise n.

    A matched filter then finds exactly d in the sum of the two. That sum is a true sample of Gaussian noise, given
    that it came out as strong as d in this one shape, which unaided it might do once in a million voxels.
    """
    labels, _ = ndimage.label(spots)
    inside = labels > 0
    number, values = labels[inside] - 1, spots[inside]
    explained = np.bincount(number, values * noise[inside]) / np.bincount(number, np.square(values, dtype=float))
    rescaled = np.zeros_like(spots)
    rescaled[inside] = values * (1 - explained[number])
    return rescaled


def acquire(
    signal: np.ndarray,
    decoys: np.ndarray,
    sigma: np.ndarray,
    weight: np.ndarray,
    shape: tuple[int, ...],
    rng: np.random.Generator,
    *,
    decoys_replace_noise: bool = False,
) -> Export:
    """Scan `signal`, (slices, rows, columns), and reconstruct it to magnitude images.

    Args:
        decoys: Signal that is added to the input alone.
        sigma: The noise's standard deviation before any filter, (rows, columns).
        weight: Each voxel's weight in training, which is carried to the export's grid.
        shape: The export's rows and columns.
        decoys_replace_noise: Whether the noise that is shaped like a decoy is taken out beneath it.
    """
    plane = signal.shape[1:]
    if rng.random() < PROBABILITIES.coloured_noise:
        images = fft.ifft2(fft.fft2(coil_pair(0 * signal, sigma, rng)) * noise_colour(plane, rng))
        images += signal * smooth_phase(plane, rng)
    else:
        images = coil_pair(signal, sigma, rng)
    if decoys_replace_noise:
        decoys = less_noise_beneath(decoys, np.real((images[0] - images[1]) * np.sign(images[1]).conj()))
    images[0] += decoys * np.sign(images[1])
    n_other_coils = round(log_uniform(rng, 1, 15)) if rng.random() < PROBABILITIES.sum_of_squares else 0
    if n_other_coils:
        images = np.concatenate([images, complex_noise((n_other_coils, *signal.shape), rng) * sigma])
    if len(signal) > 3 and rng.random() < PROBABILITIES.zero_filling_between_slices:
        kept = np.abs(fft.fftfreq(len(signal))) < rng.uniform(0.25, 0.45)
        images = fft.ifft(fft.fft(images, axis=1) * kept[:, None, None], axis=1)
        sigma = sigma * np.float32(kept.mean() ** 0.5)

    window = kspace_window(plane, rng)
    power = np.abs(reconstruct(images, window, shape)) ** 2
    sigma = ndimage.zoom(sigma, np.divide(shape, plane), order=1, mode="nearest") * np.mean(window**2) ** 0.5
    magnitude = np.sqrt(power[0] + power[2:].sum(axis=0))
    # A sum of squares keeps the other coils' floor. No patch of tissue shows how high it is, so the label keeps it too.
    label = np.sqrt(power[1] + 2 * n_other_coils * sigma**2)
    rows, columns = (
        np.rint(np.arange(new) * old / new).astype(int) % old for old, new in zip(plane, shape, strict=True)
    )
    return Export(magnitude, label, np.broadcast_to(sigma, label.shape), weight[:, rows][:, :, columns])
