"""The metrics. Each of the first four takes one slice, (rows, columns), and is measured inside a mask."""

from enum import StrEnum

import numpy as np
from scipy import ndimage
from skimage.metrics import structural_similarity

DETAIL_WIDTH = 1.5
"""Fine detail is what smoothing in plane with a Gaussian of this standard deviation, in pixels, takes away."""


class Metric(StrEnum):
    """The names under which a results file stores the scores."""

    PSNR = "pSNR"
    SSIM = "SSIM"
    BIAS = "bias"
    PADDED_PSNR = "padded pSNR"
    GAIN = "gain"
    """On real repeats: the input's noise variance over the output's squared error, in dB."""
    STRUCTURE = "structure"
    """On real repeats: `residual_structure`."""

    @property
    def decimals(self) -> int:
        """The number that a report shows. One more is stored."""
        return {Metric.SSIM: 3, Metric.STRUCTURE: 3, Metric.BIAS: 1}.get(self, 2)


def psnr(image: np.ndarray, clean: np.ndarray, mask: np.ndarray, peak: float) -> float:
    """Return the peak signal-to-noise ratio in dB, 10·log₁₀(peak² / mean((image − clean)²))."""
    return float(10 * np.log10(peak**2 / np.mean((image - clean)[mask].astype(float) ** 2)))


def padded_psnr(image: np.ndarray, clean: np.ndarray, mask: np.ndarray, peak: float) -> float:
    """Return the pSNR with the error averaged over the zeroed background too, as the paper's may be."""
    return psnr(image, clean, mask, peak) - 10 * float(np.log10(mask.mean()))


def ssim(image: np.ndarray, clean: np.ndarray, mask: np.ndarray, peak: float) -> float:
    """Return the mean structural similarity, with the window of Wang et al., IEEE Trans Image Process 13:600, 2004."""
    _, similarity = structural_similarity(
        image / peak, clean / peak, data_range=1, gaussian_weights=True, use_sample_covariance=False, full=True
    )
    return float(similarity[mask].mean())


def bias(image: np.ndarray, clean: np.ndarray, mask: np.ndarray) -> float:
    """Return the error of the mean, in percent."""
    return float(100 * (image[mask].mean() / clean[mask].mean() - 1))


def residual_structure(noisy: np.ndarray, denoised: np.ndarray, reference: np.ndarray, mask: np.ndarray) -> float:
    """Estimate the correlation between a denoiser's residual and the true anatomy, in fine detail, with no clean image.

    Let y, r and m be the fine detail of the noisy image, of the residual, and of an independent repeat. The repeat's
    noise is uncorrelated with both of the others, so Σ r·m estimates Σ r·x for the true detail x, and Σ y·m estimates
    Σ x². The result is

        Σ r·m / √(Σ r² · Σ y·m)

    It is 0 if only noise was removed, and 1 if only anatomy was. Scaling the residual does not change it, so a method
    cannot lower it by removing less of the same. It is 0 too if there is no residual, or no measurable detail.

    Args:
        noisy: The denoiser's input, (n_slices, rows, columns), like the other arguments.
        denoised: Its output.
        reference: The aligned mean of the other repeats.
        mask: The voxels that count.
    """

    def detail(stack: np.ndarray) -> np.ndarray:
        values = np.nan_to_num(stack).astype(float)
        return (values - ndimage.gaussian_filter(values, (0, DETAIL_WIDTH, DETAIL_WIDTH)))[mask]

    residual = detail(noisy - denoised)
    repeat = detail(reference)
    squared_norms = (residual @ residual) * (detail(noisy) @ repeat)
    return float(residual @ repeat / np.sqrt(squared_norms)) if squared_norms > 0 else 0.0
