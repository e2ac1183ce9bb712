"""The joint denoiser's entry point: from a `Series` to the real or the complex path, and back to results."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from coil2coil.denoising.joint.complex_volumes import denoise_complex
from coil2coil.denoising.joint.loading import InputVolume
from coil2coil.denoising.joint.network_adapter import Network
from coil2coil.denoising.joint.parameters import JointParameters
from coil2coil.denoising.joint.phase import linear_phase
from coil2coil.denoising.joint.real_volumes import denoise_real
from coil2coil.denoising.model import Model
from coil2coil.series.series import Result, Series
from coil2coil.series.smoothing import weighted_smooth
from coil2coil.series.valid_mask import valid_mask

RAW_NOISE_MAP_SMOOTHING = 4.0
"""The standard deviation in pixels that a reconstruction's noise map is smoothed by, before it is divided by."""


def denoise_series(
    series: Series,
    indices: list[int],
    model: Model,
    level: np.ndarray | None,
    parameters: JointParameters,
    keep_floor: bool,
) -> Iterator[Result]:
    """Denoise some volumes of a series jointly, and yield a result for each in order.

    Args:
        indices: The volumes.
        level: A noise map from the user, as the series is stored. Without it, raw data take σ from their
            reconstruction, and images have it measured.
        keep_floor: Whether the Rician floor stays in. Complex data then have only their magnitude denoised, since
            using the phase is what removes the floor.
    """
    network = Network(model, series.slicing.voxel_size)
    shape = (len(indices), *series.upright(np.broadcast_to(0, series.shape)).shape)
    uses_phase = bool(series.is_complex or series.reconstruction_maps) and not keep_floor
    unaltered = set()  # These volumes go in exactly as they were read, so their results hold the true source.

    def read(index: int) -> InputVolume:
        maps = series.reconstruction_maps(index) if series.reconstruction_maps else None
        image = series.upright(maps.image if maps else series.read(index))
        sigma = None if level is None else series.upright(level)
        if sigma is None and maps:
            sigma = _smooth_raw_noise_map(series.upright(maps.noise))
        masked = np.stack([np.where(valid_mask(plane), plane, 0) for plane in image])
        if np.iscomplexobj(masked) and not uses_phase:
            masked = np.abs(masked)
        if not maps and np.array_equal(masked, image):
            unaltered.add(index)
        return InputVolume(masked, sigma)

    inputs = map(read, indices)
    results: Iterator[Result]
    if model.info.complex:
        results = (_denoise_with_complex_model(volume, network) for volume in inputs)
    elif uses_phase:
        results = denoise_complex(inputs, shape, network, parameters)
    else:
        results = denoise_real(inputs, shape, network, parameters, keep_floor=keep_floor)
    for index, upright_result in zip(indices, results, strict=True):
        result = upright_result.map(series.as_stored)
        source = result.source if index in unaltered else series.read(index)
        result = _match_source(result, source, series.is_complex)
        if series.reconstruction_maps:
            maps = series.reconstruction_maps(index)
            result = replace(result, noise=maps.noise if level is None else result.noise, g_factor=maps.g_factor)
        yield result


def _match_source(result: Result, source: np.ndarray, is_complex: bool) -> Result:
    """Make a result real or complex as its series is, and restore the source's values outside the image."""
    image = result.image
    if is_complex and np.isrealobj(image):
        image = image * np.sign(source)
    elif not is_complex and np.iscomplexobj(image):
        image = np.abs(image)
    return replace(result, source=source, image=np.where(result.source != 0, image, source))


def _smooth_raw_noise_map(noise: np.ndarray) -> np.ndarray:
    """Smooth a noise map in plane, and fill its zeros with its maximum, so that it can be divided by."""
    sigma = weighted_smooth(noise, noise > 0, (0, RAW_NOISE_MAP_SMOOTHING, RAW_NOISE_MAP_SMOOTHING))
    return np.where(sigma > 0, sigma, sigma.max() or 1)


def _denoise_with_complex_model(volume: InputVolume, network: Network) -> Result:
    """Apply a network that takes complex images: d·f(z/d), where d is the noise map times the linear phase."""
    assert volume.sigma is not None
    divisor = volume.sigma * linear_phase(volume.image / volume.sigma)
    result = network.denoise(volume.image / divisor, np.ones_like(volume.sigma))
    return Result(volume.image, result.image * divisor, volume.sigma)
