"""Scoring a `Denoiser` on a raw scan, with the very reconstruction that `denoise` writes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.joint.phase import linear_phase
from coil2coil.errors import InputError
from coil2coil.evaluation.null_space_score import RECORRUPTION, NullSpaceScorer, Score, n_draws
from coil2coil.raw.calibration import usable_tissue
from coil2coil.raw.reconstruction import Reconstruction
from coil2coil.raw.slice_reconstruction import SliceReconstruction
from coil2coil.raw.tissue_mask_kind import MaskKind
from coil2coil.series.series import ReconstructionMaps

VOXELS_PER_TISSUE_VOXEL = 3
"""The number of draws is chosen before the mask is known, as if a third of the voxels were tissue."""


class ScanScorer:
    """Scores denoisers on one volume of a raw scan.

    Args:
        reconstruction: Of the scan.
        mask: "object", "brain", or a mask file.
        volume: Which echo or repetition to score.
        seed: Picks the draws of the noise.

    Attributes:
        null_space: Holds the image and the noise draws. The linear phase is removed: the real label needs a smooth one.
        noise: The standard deviation of one real component of the noise in the denoiser's input.
    """

    def __init__(
        self, reconstruction: Reconstruction, mask: str | Path = MaskKind.OBJECT, *, volume: int = 0, seed: int = 0
    ) -> None:
        scan, calibrator = reconstruction.scan, reconstruction.calibrator
        scan.check_volume(volume)
        if not calibrator.knows_noise:
            raise InputError(calibrator.why_untrainable() or "")
        region = calibrator.region(mask)
        draws = range(n_draws(scan.n_slices * scan.shape[-2] * scan.shape[-1] // VOXELS_PER_TISSUE_VOXEL))
        covariance_errors = []

        def scoring_maps(one: SliceReconstruction, index: int) -> dict[str, np.ndarray]:
            usable = usable_tissue(one.tissue, one.leaks, one.fitted.noise)
            if region is not None:
                usable &= region[index]
            covariance_errors.append(one.fitted.noise.error * usable.sum())
            maps = {"null_energy": one.null_energy, "mask": usable}
            for draw in draws:
                shared, own = np.random.default_rng((seed, draw)), np.random.default_rng((seed, draw, 1 + index))
                maps[f"noise{draw}"] = one.independent_noise(shared, own)
            return maps

        maps = reconstruction.volume(volume, scoring_maps)
        variance = maps["variance"]
        usable = maps.get("mask", np.zeros(1, bool))  # a volume without data has none, and `NullSpaceScorer` refuses it
        self.noise = np.sqrt((1 + RECORRUPTION**2) * variance / 2).astype(np.float32)
        self.series = reconstruction.series()
        unwinding = linear_phase(maps["image"]).conj()
        image = maps["image"] * unwinding
        noises = [maps[f"noise{draw}"] * unwinding for draw in draws if usable.any()]
        if calibrator.sampling.acceleration > 1 and noises:
            # The generated noise went through the exact reconstruction, so it sets the level of the approximate map.
            along_phase = [(noise * np.sign(image).conj()).real[usable] for noise in noises]
            variance = variance * np.mean([2 * part**2 for part in along_phase]) / variance[usable].mean()
        # The terms are sorted, so that the order of the threads does not matter.
        summed_covariance_error = sum(sorted(covariance_errors))
        self.null_space = NullSpaceScorer(
            image, variance, maps.get("null_energy", usable), usable, noises, summed_covariance_error
        )

    def score(self, denoiser: Denoiser) -> Score:
        """Measure the gain. The denoiser is given the phase and the noise level, as it is by `denoise`."""

        def denoise(stack: np.ndarray) -> np.ndarray:
            maps = ReconstructionMaps(stack, self.noise, np.ones_like(self.noise))
            series = replace(
                self.series,
                volumes=self.series.volumes[:1],
                read=lambda _: stack,
                is_complex=True,
                reconstruction_maps=lambda _: maps,
            )
            return next(denoiser(series)).image

        return self.null_space.score(denoise, complex=denoiser.model.info.complex, with_phase=True)
