"""The one path for complex data: a single volume or a series, from images or from raw data."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from coil2coil.denoising.joint import phase
from coil2coil.denoising.joint.loading import Input
from coil2coil.denoising.joint.network import Network
from coil2coil.denoising.joint.parameters import Parameters
from coil2coil.denoising.joint.real import Values, denoise_real
from coil2coil.denoising.joint.store import Store, new_store
from coil2coil.denoising.stack import kept_positive
from coil2coil.series.geometry import spread
from coil2coil.series.series import Result
from coil2coil.series.smoothing import weighted_smooth

SIGMA_SMOOTHING = 2.0
"""Pixels. Dividing by a step in the noise map would put an edge in the anatomy."""
CHECKED_STEPS = 6
"""Whether the phase evolves smoothly is checked at this many places in the series."""


def denoise_complex(
    inputs: Iterable[Input], shape: tuple[int, ...], network: Network, parameters: Parameters
) -> Iterator[Result]:
    """Denoise the magnitudes first. With that pilot, take the part along the local phase, and denoise it in turn.

    Where the phase evolves smoothly over the volumes, the part across it is denoised too. Arguments and results are as
    for `denoise_real`.
    """
    with ExitStack() as cleanup:
        series, phases = (new_store(shape, np.complex64, cleanup) for _ in range(2))
        sigmas, unit = new_store(shape, np.float32, cleanup), np.broadcast_to(np.float32(1), shape[1:])
        is_joint: list[bool] = []

        def magnitudes() -> Iterator[Input]:
            for number, one in enumerate(inputs):
                series[number] = one.image
                yield replace(one, image=np.abs(one.image))

        def whitened(number: int) -> np.ndarray:
            return series[number] / sigmas[number]

        def parts_along() -> Iterator[Input]:
            for number, pilot in enumerate(denoise_real(magnitudes(), shape, network, parameters)):
                is_joint.append(pilot.is_joint)
                assert pilot.noise is not None
                sigma = weighted_smooth(pilot.noise, pilot.noise > 0, (0, SIGMA_SMOOTHING, SIGMA_SMOOTHING))
                sigmas[number] = np.where(sigma > 0, sigma, 1)
                volume, signal = whitened(number), pilot.image / sigmas[number]
                phases[number] = local = phase.local_phase(volume, signal, parameters)
                yield Input(phase.along(volume, signal, local, parameters) * (pilot.noise > 0), unit, pilot.is_joint)

        arcs = None
        for number, result in enumerate(
            denoise_real(parts_along(), shape, network, parameters, values=Values.ALONG_PHASE)
        ):
            if number == 0 and _evolves_smoothly(series, sigmas, parameters):
                parts = (Input(phase.across(whitened(n), phases[n]), unit, is_joint[n]) for n in range(shape[0]))
                arcs = denoise_real(parts, shape, network, parameters, values=Values.ACROSS_PHASE)
            source, sigma = series[number], sigmas[number] * (result.source != 0)
            size = kept_positive(result.image * sigma, np.abs(source))
            image = np.where(sigma > 0, size * np.sign(source), source)
            if arcs:
                image *= np.exp(1j * phase.turn(whitened(number), phases[number], next(arcs).image))
            yield replace(result, source=source, image=image, noise=sigma)


def _evolves_smoothly(series: Store, sigmas: Store, parameters: Parameters) -> bool:
    coherences = [
        phase.step_coherence(series[first : first + 3] / sigmas[first : first + 3])
        for first in spread(max(0, len(series) - 2), CHECKED_STEPS)
    ]
    known = [value for value in coherences if not np.isnan(value)]
    return bool(known) and bool(np.mean(known) > parameters.min_echo_coherence)
