"""The demo: scan a generated head with simulated coils, denoise it, and draw the result."""

from dataclasses import dataclass

import numpy as np

from coil2coil.denoising.model import Model
from coil2coil.denoising.stack import denoise_stack
from coil2coil.evaluation.sheet import Panel, contact_sheet
from coil2coil.simulation.coil_data import lay_coils
from coil2coil.simulation.head_phantom import head_phantom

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
        truth, noisy, denoised = (
            stack[len(stack) // 2, :, 16:-16] for stack in (self.truth, self.noisy, self.denoised)
        )
        panels = [
            Panel(f"Simulated scan, SNR {SNR}", noisy, 0, 1.3),
            Panel("Denoised", denoised, 0, 1.3),
            Panel("Removed", noisy - denoised, -0.65, 0.65),
            Panel("Truth", truth, 0, 1.3),
        ]
        return contact_sheet([panels], 2 * len(truth))


def run_demo(model: Model) -> Demo:
    rng = np.random.default_rng(0)
    head = head_phantom()
    scan = lay_coils(head, N_COILS, rng)
    covariance = scan.covariance_for_snr(np.eye(N_COILS), SNR)
    coils = np.stack([scan.noisy(index, covariance, rng) for index in range(len(head))])
    noisy = np.abs(np.sum(scan.maps.conj() * coils, axis=1))
    return Demo(head, noisy, denoise_stack(noisy, model, voxel_size=(1, 1, 1)))
