"""How often the simulator draws each kind of scan."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Probabilities:
    """Each is the probability that a scan has the feature. None is measured on scanners.

    They were chosen so that every feature is met often enough to be learned, with the benchmarks in view.
    """

    # The object
    phantom: float = 0.08
    generated_tissue: float = 0.02
    large_voxels: float = 0.15
    """2 to 3.8 mm, as in EPI."""
    small_field_of_view: float = 0.06
    principal_component: float = 0.08
    bias_field: float = 0.5
    vessels: float = 0.35

    # The noise
    g_factor: float = 0.4
    noisy_centre: float = 0.17
    """Three times as often where the matrix is small, since EPI is often much accelerated."""
    coloured_noise: float = 0.25
    sum_of_squares: float = 0.15

    # The reconstruction
    zero_filling: float = 0.27
    zero_filling_between_slices: float = 0.04
    apodisation: float = 0.28
    fermi_filter: float = 0.12
    partial_fourier: float = 0.18

    # What happens to the magnitude images
    interpolated_slices: float = 0.13
    resampled: float = 0.06
    shading_correction: float = 0.3
    masked: float = 0.25
    clipped: float = 0.03
    rounded: float = 0.3


PROBABILITIES = Probabilities()
