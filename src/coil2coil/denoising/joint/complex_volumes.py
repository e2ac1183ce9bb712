"""Denoising complex data with their phase: a single volume or a series, from images or from raw data."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from coil2coil.denoising.joint import phase
from coil2coil.denoising.joint.loading import InputVolume
from coil2coil.denoising.joint.network_adapter import Network
from coil2coil.denoising.joint.parameters import JointParameters
from coil2coil.denoising.joint.real_volumes import Content, denoise_real
from coil2coil.denoising.joint.volume_store import VolumeStore, new_store
from coil2coil.denoising.stack import kept_positive
from coil2coil.series.geometry import evenly_spaced_indices
from coil2coil.series.series import Result
from coil2coil.series.smoothing import weighted_smooth

NOISE_MAP_SMOOTHING = 2.0
"""The standard deviation in pixels that the noise map is smoothed by. Dividing by a step in it would make an edge."""
N_CHECKED_TRIPLES = 6
"""Whether the phase evolves smoothly is checked in this many triples of consecutive volumes."""


def denoise_complex(
    inputs: Iterable[InputVolume], shape: tuple[int, ...], network: Network, parameters: JointParameters
) -> Iterator[Result]:
    """Denoise complex volumes in two or three passes of `denoise_real`, whose arguments and results these are.

    1. The magnitudes are denoised. That pilot estimate gives the noise level, and helps to find the local phase.
    2. The part along the local phase, which has no noise floor, is denoised. It becomes the result's magnitude.
    3. If the phase evolves smoothly over the volumes, the part across it is denoised, and corrects the result's phase.
       Otherwise each voxel keeps its own phase.
    """
    with ExitStack() as cleanup:
        volumes = new_store(shape, np.complex64, cleanup)
        phasors = new_store(shape, np.complex64, cleanup)
        sigmas = new_store(shape, np.float32, cleanup)
        unit_sigma = np.broadcast_to(np.float32(1), shape[1:])
        is_joint: list[bool] = []

        def whitened(number: int) -> np.ndarray:
            return volumes[number] / sigmas[number]

        def magnitudes() -> Iterator[InputVolume]:
            for number, volume in enumerate(inputs):
                volumes[number] = volume.image
                yield replace(volume, image=np.abs(volume.image))

        def parts_along() -> Iterator[InputVolume]:
            for number, pilot in enumerate(denoise_real(magnitudes(), shape, network, parameters)):
                assert pilot.noise is not None
                is_joint.append(pilot.is_joint)
                valid = pilot.noise > 0
                sigma = weighted_smooth(pilot.noise, valid, (0, NOISE_MAP_SMOOTHING, NOISE_MAP_SMOOTHING))
                sigmas[number] = np.where(sigma > 0, sigma, 1)
                volume = whitened(number)
                signal = pilot.image / sigmas[number]
                phasor = phase.local_phase(volume, signal, parameters)
                phasors[number] = phasor
                along = phase.part_along(volume, signal, phasor, parameters)
                yield InputVolume(along * valid, unit_sigma, pilot.is_joint)

        def parts_across() -> Iterator[InputVolume]:
            for number in range(len(volumes)):
                yield InputVolume(phase.part_across(whitened(number), phasors[number]), unit_sigma, is_joint[number])

        denoised_along = denoise_real(parts_along(), shape, network, parameters, content=Content.ALONG_PHASE)
        denoised_across = None
        for number, along in enumerate(denoised_along):
            # The stores are full only once the first result has been made.
            if number == 0 and _phase_evolves_smoothly(volumes, sigmas, parameters):
                denoised_across = denoise_real(parts_across(), shape, network, parameters, content=Content.ACROSS_PHASE)
            source = volumes[number]
            sigma = sigmas[number] * (along.source != 0)
            magnitude = kept_positive(along.image * sigma, np.abs(source))
            image = np.where(sigma > 0, magnitude * np.sign(source), source)
            if denoised_across:
                arc = next(denoised_across).image
                image *= np.exp(1j * phase.phase_correction(whitened(number), phasors[number], arc))
            yield replace(along, source=source, image=image, noise=sigma)


def _phase_evolves_smoothly(volumes: VolumeStore, sigmas: VolumeStore, parameters: JointParameters) -> bool:
    """Say whether the mean `phase.step_coherence` is high enough. It never is with fewer than three volumes."""
    n_triples = max(0, len(volumes) - 2)
    triples = [slice(first, first + 3) for first in evenly_spaced_indices(n_triples, N_CHECKED_TRIPLES)]
    coherences = [phase.step_coherence(volumes[triple] / sigmas[triple]) for triple in triples]
    measured = [coherence for coherence in coherences if not np.isnan(coherence)]
    return bool(measured) and bool(np.mean(measured) > parameters.min_echo_coherence)
