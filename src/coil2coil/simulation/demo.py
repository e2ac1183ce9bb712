"""The demo: scan a generated head with simulated coils, denoise it, and draw the result."""

from dataclasses import dataclass

import numpy as np

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.formats.contact_sheet import Panel, contact_sheet
from coil2coil.series.series import Series, Volume
from coil2coil.simulation.coil_data import lay_coils
from coil2coil.simulation.head_phantom import head_phantom

SNR = 8
N_COILS = 8
MIN_TISSUE = 0.1
"""The gain is measured where the truth is brighter than this."""
WHITE = 1.3
"""The value that the picture draws as white."""
MARGIN = 16
"""So many columns of air are cut from each side of the picture."""
ZOOM = 2


@dataclass(frozen=True)
class Demo:
    """The images of the demo, each (n_slices, rows, columns) with 1 mm voxels."""

    truth: np.ndarray
    noisy: np.ndarray
    denoised: np.ndarray

    @property
    def gain_db(self) -> float:
        """The mean squared error in tissue before denoising over that after it, in decibels."""
        tissue = self.truth > MIN_TISSUE
        before = np.mean((self.noisy - self.truth)[tissue] ** 2)
        after = np.mean((self.denoised - self.truth)[tissue] ** 2)
        return float(10 * np.log10(before / after))

    def picture(self) -> bytes:
        """Draw the middle slice as a PNG."""
        shown = np.s_[len(self.truth) // 2, :, MARGIN:-MARGIN]
        truth, noisy, denoised = self.truth[shown], self.noisy[shown], self.denoised[shown]
        panels = [
            Panel(f"Simulated scan, SNR {SNR}", noisy, 0, WHITE),
            Panel("Denoised", denoised, 0, WHITE),
            Panel("Removed", noisy - denoised, -WHITE / 2, WHITE / 2),
            Panel("Truth", truth, 0, WHITE),
        ]
        return contact_sheet([panels], ZOOM * len(truth))


def run_demo(denoiser: Denoiser) -> Demo:
    """Simulate the scan, combine its coils as |sᴴy|, and denoise that magnitude image."""
    rng = np.random.default_rng(0)
    head = head_phantom()
    scan = lay_coils(head, N_COILS, rng)
    covariance = scan.covariance_for_snr(np.eye(N_COILS), SNR)
    coils = np.stack([scan.noisy(index, covariance, rng) for index in range(len(head))])
    noisy = np.abs(np.sum(scan.maps.conj() * coils, axis=1))
    series = Series(noisy.shape, [Volume()], lambda _: noisy, steps=-np.eye(3))  # an upright stack runs against RAS
    return Demo(head, noisy, next(denoiser(series)).image)
