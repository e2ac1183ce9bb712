"""The channel noise covariance of one slice: from a noise scan, from the air, or from the null space.

The corners of an image lie, because the receiver's filter damps both ends of the readout (the columns).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from coil2coil.coils.fourier import centred, power, to_images, total_power
from coil2coil.coils.sampling import Sampling, echo_centre, nonzero
from coil2coil.coils.sense import Unfolding, orthonormalise, project_out
from coil2coil.coils.whitening import covariance_power, is_singular, mix, sample_covariance

_WINDOW = 9
_VOXELS_IN_CACHE = 1024  # so many voxels of every coil stay in the processor's cache from one step to the next
_AIR_PER_COIL = 100  # fewer voxels than this give a worse estimate than the null space does
NULL_SPACE_ERROR = 0.05  # along the maps the null space sees nothing, so that variance is an extrapolation


@dataclass(frozen=True)
class Noise:
    covariance: np.ndarray  # (n_coils, n_coils)
    error: float  # relative standard error of the variance along one direction
    source: str
    is_fallback: bool = False  # whether a noise scan had to be set aside

    def scaled(self, factor: float) -> "Noise":
        return replace(self, covariance=self.covariance * factor)

    def is_borne_out(self, clean_share: float) -> bool:
        """From the share of the tissue without leaks.

        A covariance fitted to the null space cannot tell a leak from noise, unless the level is the same all over.
        """
        return clean_share > (0.5 if self.error >= NULL_SPACE_ERROR else 0.1) and not is_singular(self.covariance)


def from_noise_scan(readouts: np.ndarray, source: str) -> Noise | None:
    """Noise per sample in the receiver's pass band, from readouts (n_coils, n_readouts, n_samples) without signal."""
    band = to_images(readouts, (-1,))[..., centred(readouts.shape[-1], max(1, readouts.shape[-1] // 2))]
    if band[0].size < 4 * len(band) or not np.isfinite(band).all() or not band.any():
        return None
    return Noise(sample_covariance(band.reshape(len(band), -1)), band[0].size ** -0.5, source)


def rough_covariance(kspace: np.ndarray, sampling: Sampling) -> np.ndarray:
    """The covariance of the outermost measured samples: the noise, plus a little signal."""
    indices = np.nonzero(sampling.measured)
    distance = sum(
        np.abs((index - centre) / np.abs(index - centre).max()) ** 0.5
        for index, centre in zip(indices, echo_centre(kspace), strict=True)
    )
    count = min(max(len(indices[0]) // 10, 20 * len(kspace)), 8000)
    outer = np.argsort(distance)[-count:]
    return sample_covariance(kspace[:, indices[0][outer], indices[1][outer]])


def estimate_noise(
    images: np.ndarray, maps: np.ndarray, rough: np.ndarray, acceleration: int = 1, scanned: Noise | None = None
) -> Noise:
    """The noise of one voxel of `images` (n_coils, rows, cols). `scanned` is used if the data bear it out."""
    if len(images) <= acceleration:  # no null space
        return scanned or Noise(rough, 1.0, "the edge of k-space")
    valid = ndimage.minimum_filter(nonzero(images)[: images.shape[1] // acceleration], 3)
    valid = valid if valid.any() else ~valid
    covariance, enough = rough, _AIR_PER_COIL * len(images)
    for _ in range(2):
        inside, beside, anywhere = _object_and_air(Unfolding(images, maps, covariance, acceleration), valid)
        air = beside if beside.sum() >= enough else anywhere
        if air.sum() < enough / 10:
            break
        covariance = sample_covariance(images[:, : len(air)][:, air])
    energy = Unfolding(images, maps, covariance, acceleration).null_energy
    level = _local(energy)
    quiet = inside & (level <= 1.4 * np.quantile(level[inside], 0.25))

    # Air that is louder than the null space inside the object holds ghosts or ringing.
    if air.sum() < enough or np.median(level[inside]) < 0.85:
        start = _finest_detail(images[:, : len(inside)], inside, covariance)
        found = Noise(
            _fit_null_space(images, maps, start, quiet), NULL_SPACE_ERROR * acceleration**0.5, "the coils' null space"
        )
    elif air is beside:
        found = Noise(covariance, air.sum() ** -0.5, "air beside the object")
    else:  # the receiver damps all channels alike, so any air tells their correlation
        found = Noise(covariance * float(energy[quiet].mean()), air.sum() ** -0.5, "air, scaled to the null space")
    return found if scanned is None else _reconcile(scanned, found)


def _local(energy: np.ndarray) -> np.ndarray:
    return ndimage.uniform_filter(energy.astype(float), _WINDOW)


def _object_and_air(unfolding: Unfolding, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Folded masks: the object, the air at its readout positions, and all air.

    In air no direction holds more energy than another, whatever the noise level.
    """
    signal, null = _local(np.mean([power(c) for c in unfolding.coefficients], 0)), _local(unfolding.null_energy)
    bright = (signal > 1.7 * null) & valid
    inside = ndimage.minimum_filter(bright, 5)
    if inside.mean() < 0.005:  # a slice with no anatomy: take the middle of the readout
        inside[:, centred(inside.shape[1], inside.shape[1] // 2)] = True
        inside = inside & valid if (inside & valid).any() else valid
    total = signal * unfolding.acceleration + null * unfolding.n_null

    def without_ghosts(air: np.ndarray, quantile: float) -> np.ndarray:
        return air & (total < 1.6 * np.quantile(total[air], quantile)) if air.any() else air

    air = ~ndimage.maximum_filter(bright, 3) & valid
    columns = inside.sum(0) > 0.15 * inside.sum(0).max()
    return inside, without_ghosts(air & columns, 0.2), without_ghosts(air, 0.5)


def _finest_detail(images: np.ndarray, where: np.ndarray, rough: np.ndarray) -> np.ndarray:
    """The noise's covariance up to a factor, from where anatomy is flattest. The null space misses some directions."""
    detail = np.diff(np.diff(np.pad(images, ((0, 0), (1, 1), (1, 1)), "wrap"), 2, 1), 2, 2)
    detail *= float(np.trace(rough).real) ** -0.5
    level = ndimage.uniform_filter(total_power(mix(covariance_power(rough / np.trace(rough).real, -0.5), detail)), 5)
    flat = where & (level <= 1.5 * np.quantile(level[where], 0.2))
    found = sample_covariance(detail[:, flat])
    usable = flat.sum() >= 20 * len(images) and not is_singular(found)
    return found * np.trace(rough).real / np.trace(found).real if usable else rough


def _fit_null_space(images: np.ndarray, maps: np.ndarray, covariance: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Expectation–maximisation, with the noise along each voxel's maps as the missing data."""
    acceleration = maps.shape[1] // len(where)
    rows, cols = (index[:: 1 + len(index) // 12000] for index in np.nonzero(where))
    voxels = np.ravel_multi_index((rows, cols), where.shape)
    samples = images.reshape(len(images), 1, -1).take(voxels, 2)
    aliases = maps.reshape(len(maps), acceleration, -1).take(voxels, 2)
    covariance = covariance * max(
        float(Unfolding(samples, aliases, covariance, acceleration).null_energy.mean()), 1e-12
    )
    starts = range(0, len(voxels), _VOXELS_IN_CACHE)
    columns = np.concatenate([aliases, samples], 1).swapaxes(0, 1)
    blocks = [np.ascontiguousarray(columns[..., start : start + _VOXELS_IN_CACHE]) for start in starts]
    for _ in range(15):
        unit = float(np.trace(covariance).real / len(covariance)) ** 0.5
        whiten = covariance_power(covariance / unit**2, -0.5)
        whitened = np.sum([_expected_scatter(block, whiten, unit) for block in blocks], 0, complex) / len(voxels)
        colour = covariance_power(covariance, 0.5)
        covariance = colour @ whitened @ colour
    return covariance


def _expected_scatter(columns: np.ndarray, whiten: np.ndarray, unit: float) -> np.ndarray:
    """The sum of E[n nᴴ] over voxels, for whitened noise n: what the null space holds, and 1 along each map.

    `columns` is (acceleration + 1, n_coils, n_voxels): the maps of each alias, and then the data.
    """
    basis: list[np.ndarray] = []
    for alias in columns[:-1]:
        basis.append(orthonormalise(mix(whiten, alias), basis)[0])
    residual = project_out(mix(whiten / unit, columns[-1]), basis)[0]
    return np.sum([part @ part.conj().T for part in (residual, *basis)], 0)


def _reconcile(scanned: Noise, found: Noise) -> Noise:
    """Weigh a noise scan and the data's own estimate by their precision, unless they disagree."""
    ratios = np.diag(found.covariance).real / np.maximum(np.diag(scanned.covariance).real, np.finfo(float).tiny)
    ratio = float(np.median(ratios))
    if not 0.75 < ratio < 1.4 or ratios.max() > 2.5 * ratios.min():
        return replace(found, source=f"{found.source}, since the data do not match {scanned.source}", is_fallback=True)
    if scanned.error < max(found.error, 0.01):
        return scanned
    weight = found.error**2 / (found.error**2 + scanned.error**2)
    covariance = weight * scanned.covariance * ratio + (1 - weight) * found.covariance
    return Noise(covariance, found.error, f"{scanned.source}, refined with {found.source}")
