"""The demo: scan a generated head with simulated coils, denoise it, and draw the result."""

import io
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from coil2coil.coils.simulation import lay_coils
from coil2coil.evaluation.phantom import head_phantom
from coil2coil.inference.model import Model
from coil2coil.inference.volume import denoise_stack

SNR = 8
N_COILS = 8


@dataclass(frozen=True)
class Demo:
    """All (slices, rows, columns), with 1 mm voxels."""

    truth: np.ndarray
    noisy: np.ndarray
    denoised: np.ndarray

    @property
    def gain_db(self) -> float:
        before, after = (np.mean((image - self.truth)[self.truth > 0.1] ** 2) for image in (self.noisy, self.denoised))
        return float(10 * np.log10(before / after))

    def picture(self) -> bytes:
        """The middle slice, as a PNG."""
        middle = len(self.truth) // 2
        panels = {
            f"Simulated scan, SNR {SNR}": (self.noisy, 0),
            "Denoised": (self.denoised, 0),
            "Removed": (self.noisy - self.denoised, -0.65),
            "Truth": (self.truth, 0),
        }
        figure = Figure(figsize=(12, 3.9), facecolor="black", layout="constrained")
        for axes, (title, (image, black)) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
            axes.imshow(image[middle, :, 16:-16], cmap="gray", vmin=black, vmax=black + 1.3)
            axes.set_title(title, color="white")
            axes.set_axis_off()
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=90)
        return buffer.getvalue()


def run_demo(model: Model) -> Demo:
    rng = np.random.default_rng(0)
    head = head_phantom()
    scan = lay_coils(head, N_COILS, rng)
    covariance = scan.covariance_for_snr(np.eye(N_COILS), SNR)
    coils = np.stack([scan.noisy(index, covariance, rng) for index in range(len(head))])
    noisy = np.abs(np.sum(scan.maps.conj() * coils, axis=1))
    return Demo(head, noisy, denoise_stack(noisy, model, voxel_size=(1, 1, 1)))
