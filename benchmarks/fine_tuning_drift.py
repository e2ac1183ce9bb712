"""Whether a model that learns from drifting repeats learns to blur, or to keep the noise floor.

    python -m benchmarks.fine_tuning_drift FOLDER [--minutes 1]

Two repeats of a slab of Colin27 get Rician noise at SNR 8, and the second drifts by half a pixel along both axes of
the slices. A model is fine-tuned on them, and once more with the alignment turned off, to show what it prevents. Each
is scored against the truth of another slab. The last weights are scored, so that validation cannot hide a harm.

"detail" is the share of the truth's fine detail (what a Gaussian of one pixel removes) that the output holds. "floor"
is the mean error, in standard deviations of the noise, where the signal is under 1.5 of them inside the head.
"""

import itertools
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import nibabel
import numpy as np
from scipy import fft, ndimage

import coil2coil
from benchmarks.data_folder import DATA
from benchmarks.scoring import argument_parser, gain_db, mse
from coil2coil.evaluation.repeats.motion import Motion

SNR, DRIFT = 8, (0.5, 0.5, 0)


def with_rician_noise(truth: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    return np.abs(truth + sigma * (rng.normal(size=truth.shape) + 1j * rng.normal(size=truth.shape)))


def describe(image: np.ndarray, noisy: np.ndarray, truth: np.ndarray, sigma: float) -> str:
    """Give an image's gain, the fine detail that it keeps and its bias in dark tissue, as one line."""
    tissue = truth > 2 * sigma
    head = ndimage.binary_fill_holes(ndimage.binary_closing(tissue, np.ones((5, 5, 1))), np.ones((3, 3, 1)))
    fine, true_fine = ((one - ndimage.gaussian_filter(one, (1, 1, 0)))[tissue] for one in (image, truth))
    gain = gain_db(mse(noisy, truth, tissue), mse(image, truth, tissue))
    floor = np.mean((image - truth)[head & (truth < 1.5 * sigma)]) / sigma
    return f"gain {gain:.2f} dB, detail {fine @ true_fine / (true_fine @ true_fine):.1%}, floor {floor:+.2f}"


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=Path, help="receives the models, which are for measuring only")
    parser.add_argument("--minutes", type=float, default=1, help="of CPU time, for each model")
    options = parser.parse_args()
    anatomy, rng = nibabel.load(DATA / "anatomy/test/colin27_t1.nii.gz").get_fdata(), np.random.default_rng(0)
    seen, truth = anatomy[:, :, 60:76], anatomy[:, :, 90:98]
    sigma = seen[seen > 0.2 * seen.max()].mean() / SNR
    drifted = fft.ifftn(ndimage.fourier_shift(fft.fftn(seen), DRIFT))
    repeats = nibabel.Nifti1Image(
        np.stack([with_rician_noise(one, sigma, rng) for one in (seen, drifted)], -1), np.eye(4)
    )
    noisy = with_rician_noise(truth, sigma, rng)
    print(f"noisy: {describe(noisy, noisy, truth, sigma)}")
    print(f"bundled: {describe(coil2coil.denoise(noisy, voxel_size=(1, 1, 1)), noisy, truth, sigma)}")
    for name in ("aligned", "unaligned"):
        model = options.folder / f"{name}.onnx"
        with ExitStack() as patches:
            patches.enter_context(mock.patch("coil2coil.training.loop.time", monotonic=time.process_time))
            patches.enter_context(
                mock.patch("coil2coil.training.validation.Validation.gain", side_effect=itertools.count())
            )
            if name == "unaligned":
                target = "coil2coil.evaluation.repeats.matching.estimate_motion"
                patches.enter_context(mock.patch(target, return_value=Motion.none()))
            coil2coil.train(repeats, model, repeats=True, minutes=options.minutes, cache_gb=0, overwrite=True)
        denoised = coil2coil.denoise(noisy, voxel_size=(1, 1, 1), model=model)
        print(f"{name}: {describe(denoised, noisy, truth, sigma)}", flush=True)


if __name__ == "__main__":
    main()
