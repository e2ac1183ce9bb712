"""The joint denoiser's tuned numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    """One setting serves all series. σ is the standard deviation of the noise, and lengths are in pixels."""

    # Choosing the volumes (volumes.py)
    min_voxels: int = 2000
    """A smaller image cannot tell signal from noise across volumes."""
    min_coding_gain: tuple[float, float, float] = (0.11, 0.26, 0.4)
    """Components must save this share of the error, for 3, 8 and many volumes, or one by one is better."""
    equal_noise_ratio: float = 1.5
    """Noise levels within this factor of the median differ only by the error of their estimates."""
    dependent_residual: float = 0.2
    """A volume that the others predict to within this many σ was computed from them."""

    # The noise level (noise_level.py)
    noise_volumes: int = 48
    """The level is measured in this many volumes at most, spread over the series."""
    noise_components: int = 8
    """It is measured in their weakest principal components: half of them, and no more than this."""
    long_series: int = 24
    """From this many volumes on, the network's estimate has its least say."""
    noise_smoothing: float = 7.0
    """The width of the Gaussian that smooths the level, over the square root of the number of components used."""
    trend_width: float = 0.12
    """The width over which the level's trend is taken, as a share of the field of view."""
    max_over_network: tuple[float, float] = (1.15, 1.8)
    """The measured level may exceed the network's estimate by this factor, in the shortest series and in a long one."""
    max_over_usual: tuple[float, float] = (1.02, 1.14)
    """Nowhere may it exceed that estimate by this much more than it usually does, as it would over a beating heart."""

    # Principal components (pca.py)
    pooled_weight: float = 4.0
    """The weight in the covariance of means over 2 × 2 pixels, beside 1 for single pixels."""
    empty_power: float = 0.06
    """A denoised component with less power than this, in σ², is empty. Pure white noise leaves about 0.01."""

    # The residual (residual.py)
    patch_side: int = 4
    """The side of the patches that are searched for signal of low rank."""
    patch_ramp: tuple[float, float] = (1.5, 2.4)
    """Between these distances beyond the noise's largest, in σ, a patch's singular value goes from noise to signal."""
    outlier_ramp: tuple[float, float] = (4.6, 6.0)
    """Between these z-scores, a patch of one volume's residual goes from noise to signal."""
    returned: float = 0.115
    """The share of the residual that is returned, since the MMSE estimate shrinks contrast and so biases fits."""
    returned_of_dropped: float = 0.05
    """A further share in the dropped components, which holds a t-test to its nominal rate."""

    # The Rician floor (rician_floor.py)
    mean_uncertainty: float = 0.25
    """The error of a denoised magnitude, in σ."""
    signed_share: float = 0.02
    """Data with a larger share of negative voxels are no magnitudes, and have no floor."""
    signed_energy: float = 0.05
    """A volume with a larger share of its energy below zero has negative tissue, and not only negative noise."""

    # The phase (phase.py)
    spectral_threshold: float = 4.0
    """The power, in noise variances, at which a local frequency passes the filter by half."""
    faint_ramp: tuple[float, float] = (1.5, 3.5)
    """Between these SNRs the magnitude takes over from the part along the phase, since it has next to no floor."""
    coherence_ramp: tuple[float, float] = (0.6, 0.85)
    """Between these shares of the signal lying along the estimated phase, that phase comes to be trusted."""
    min_echo_coherence: float = 0.8
    """The phase is denoised too if its steps from volume to volume agree this well."""
