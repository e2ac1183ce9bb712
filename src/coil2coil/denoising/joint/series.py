"""Taking a `Series` to the joint denoiser's real or complex path, and its results back."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from coil2coil.denoising.joint.complex import SIGMA_SMOOTHING, denoise_complex
from coil2coil.denoising.joint.loading import Input
from coil2coil.denoising.joint.network import Network
from coil2coil.denoising.joint.parameters import Parameters
from coil2coil.denoising.joint.real import denoise_real
from coil2coil.denoising.model import Model
from coil2coil.denoising.phase import ramp
from coil2coil.series.inside import inside
from coil2coil.series.series import Result, Series
from coil2coil.series.smoothing import weighted_smooth


def denoise_series(
    series: Series, indices: list[int], model: Model, level: np.ndarray | None, parameters: Parameters, keep_floor: bool
) -> Iterator[Result]:
    """A result for each of these volumes in order.

    Raw data are denoised as complex images, with σ from their physics unless `level` gives it. With `keep_floor` only
    the magnitude is denoised, since using the phase is what removes the floor.
    """
    network = Network(model, series.slicing.voxel_size)
    shape = (len(indices), *series.upright(np.broadcast_to(0, series.shape)).shape)
    uses_phase = bool(series.is_complex or series.physics) and not keep_floor
    unaltered = set()  # the volumes that come back as they went in, and so need not be read again

    def read(index: int) -> Input:
        physics = series.physics(index) if series.physics else None
        image = series.upright(physics.image if physics else series.read(index))
        sigma = None if level is None else series.upright(level)
        if sigma is None and physics:
            sigma = _smoothed(series.upright(physics.noise))
        masked = np.stack([np.where(inside(plane), plane, 0) for plane in image])
        masked = masked if uses_phase or np.isrealobj(masked) else np.abs(masked)
        if not physics and np.array_equal(masked, image):
            unaltered.add(index)
        return Input(masked, sigma)

    inputs = map(read, indices)
    results: Iterator[Result]
    if model.info.complex:
        results = (_with_complex_model(one, network) for one in inputs)
    elif uses_phase:
        results = denoise_complex(inputs, shape, network, parameters)
    else:
        results = denoise_real(inputs, shape, network, parameters, keep_floor=keep_floor)
    for index, result in zip(indices, results, strict=True):
        result = result.map(series.as_stored)
        image, source = result.image, result.source if index in unaltered else series.read(index)
        if np.iscomplexobj(image) != series.is_complex:
            image = image * np.sign(source) if series.is_complex else np.abs(image)
        result = replace(result, source=source, image=np.where(result.source != 0, image, source))
        if series.physics:
            physics = series.physics(index)
            result = replace(result, noise=physics.noise if level is None else result.noise, g_factor=physics.g_factor)
        yield result


def _smoothed(noise: np.ndarray) -> np.ndarray:
    sigma = weighted_smooth(noise, noise > 0, (0, 2 * SIGMA_SMOOTHING, 2 * SIGMA_SMOOTHING))
    return np.where(sigma > 0, sigma, sigma.max() or 1)


def _with_complex_model(one: Input, network: Network) -> Result:
    """Such a model takes the image itself, once the noise is even and the phase no longer winds."""
    assert one.sigma is not None
    divisor = one.sigma * ramp(one.image / one.sigma)
    result = network.denoise(one.image / divisor, np.ones_like(one.sigma))
    return Result(one.image, result.image * divisor, one.sigma)
