"""Scoring a denoiser on the very reconstruction that `denoise` writes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.phase import ramp
from coil2coil.errors import InputError
from coil2coil.evaluation.score import A, Score, Trial, n_draws
from coil2coil.raw.reconstruction import Reconstruction
from coil2coil.raw.slice_image import SliceImage
from coil2coil.series.series import Physics


class ScanTrial:
    """One volume of a scan. `mask` is "object", "brain" or a NIfTI file."""

    def __init__(self, source: Reconstruction, mask: str | Path = "object", *, volume: int = 0, seed: int = 0) -> None:
        scan, calibrator = source.scan, source.calibrator
        if not 0 <= volume < scan.n_volumes:
            raise InputError(f"there is no volume {volume}; the last is {scan.n_volumes - 1}")
        if not calibrator.knows_noise:
            raise InputError(calibrator.why_untrainable() or "")
        region, errors = calibrator.region(mask), []
        draws = range(n_draws(scan.n_slices * scan.shape[-2] * scan.shape[-1] // 3))

        def describe(one: SliceImage, index: int) -> dict[str, np.ndarray]:
            level, leaks = one.null_space()
            usable = one.tissue & ~leaks
            usable &= one.fitted.noise.is_borne_out(usable.sum() / max(one.tissue.sum(), 1))
            usable &= True if region is None else region[index]
            errors.append(one.fitted.noise.error * usable.sum())
            keys = ([(seed, draw), (seed, draw, 1 + index)] for draw in draws)
            noises = {f"noise{n}": one.noise(*map(np.random.default_rng, key)) for n, key in enumerate(keys)}
            return {"level": level, "mask": usable} | noises

        found = source.volume(volume, describe)
        image, variance, usable = found["image"], found["variance"], found.get("mask", np.zeros(1, bool))
        self.noise, self.series = np.sqrt((1 + A**2) * variance / 2).astype(np.float32), source.series()
        unwound = ramp(image).conj()
        noises = [found[f"noise{draw}"] * unwound for draw in draws if usable.any()]
        if source.calibrator.sampling.acceleration > 1 and noises:  # generated noise is more exact than its map
            variance = (
                variance
                * np.mean([2 * (z * np.sign(image * unwound).conj()).real[usable] ** 2 for z in noises])
                / variance[usable].mean()
            )
        self.trial = Trial(image * unwound, variance, found.get("level", usable), usable, noises, sum(sorted(errors)))

    def score(self, denoiser: Denoiser) -> Score:
        def denoise(stack: np.ndarray) -> np.ndarray:
            physics = Physics(stack, self.noise, np.ones_like(self.noise))
            series = replace(self.series, volumes=self.series.volumes[:1], read=lambda _: stack, is_complex=True)
            return next(denoiser(replace(series, physics=lambda _: physics))).image

        return self.trial.score(denoise, complex=denoiser.model.info.complex, with_phase=True)
