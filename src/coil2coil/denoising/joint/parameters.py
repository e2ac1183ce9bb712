"""The joint denoiser's tuned numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class JointParameters:
    """The one setting that serves all series. It was chosen on the series benchmarks of docs/reference/results.md.

    σ is the standard deviation of the noise, and lengths are in pixels. A "ramp" is a pair of limits, between which a
    weight rises linearly from 0 to 1.
    """

    # Choosing the volumes (volume_selection.py)
    min_voxels: int = 2000
    """An image with fewer voxels has too few samples to tell signal from noise across its volumes."""
    min_coding_gain: tuple[float, float, float] = (0.11, 0.26, 0.4)
    """The least coding gain at which volumes are denoised jointly, for a short, a medium and a long series."""
    short_series: int = 3
    """The number of volumes up to which a series counts as short."""
    medium_series: int = 8
    """The number of volumes of a series of medium length."""
    long_series: int = 24
    """The number of volumes from which a series counts as long."""
    equal_noise_ratio: float = 1.5
    """Noise levels within this factor of their median are taken to differ only by the error of their estimates."""
    dependent_residual: float = 0.2
    """A volume that the others predict to within this many σ was computed from them."""

    # The noise level (noise_level.py)
    noise_volumes: int = 48
    """The level is measured in at most this many volumes, which are spread over the series."""
    noise_components: int = 8
    """It is measured in the weaker half of their principal components, but in no more than this many."""
    noise_smoothing: float = 10.0
    """The standard deviation of the Gaussian that smooths the level from one component. For n it is divided by √n."""
    trend_width: float = 0.12
    """The standard deviation of the Gaussian that gives the level's trend, as a share of the field of view."""
    max_over_network: tuple[float, float] = (1.13, 1.45)
    """The largest ratio of the measured level to the network's estimate, in the shortest series and in a long one."""
    max_over_usual: tuple[float, float] = (1.05, 1.1)
    """The factor by which that ratio may locally exceed its median, as it would over a beating heart."""

    # Principal components (pca.py)
    pooled_weight: float = 4.0
    """The weight in the covariance of means over 2 × 2 pixels, where single pixels have a weight of 1."""
    n_strong: int = 4
    """Only this many components get the whole network. A vessel or a lesion shows mostly in the strongest ones."""
    empty_power: float = 0.06
    """A denoised component with a lower mean square, in σ², is empty. Pure white noise leaves about 0.01."""

    # The residual (residual.py)
    patch_side: int = 4
    """The side of the patches that are searched for signal of low rank."""
    patch_ramp: tuple[float, float] = (1.5, 2.4)
    """The ramp from noise to signal for a patch's singular value, in σ beyond the largest that noise gives."""
    outlier_ramp: tuple[float, float] = (4.6, 6.0)
    """The ramp from noise to signal for the z-score of a local mean in one volume's residual."""
    returned: float = 0.1
    """The share of the residual that is returned, since the MMSE estimate shrinks contrast and so biases fits."""
    returned_of_dropped: float = 0.064
    """A further share that is returned in the dropped components, which holds a t-test to its nominal rate."""

    # The Rician floor (rician_floor.py)
    mean_uncertainty: float = 0.25
    """The standard error of a denoised magnitude, in σ."""

    # The phase (phase.py)
    spectral_threshold: float = 4.0
    """The power, in noise variances, at which the windowed Fourier filter has a gain of one half."""
    faint_ramp: tuple[float, float] = (1.5, 3.5)
    """The ramp in SNR over which the magnitude, whose floor is then small, takes over from the in-phase part."""
    coherence_ramp: tuple[float, float] = (0.6, 0.85)
    """The ramp over which the estimated phase comes to be trusted, in the share of the signal that lies along it."""
    min_echo_coherence: float = 0.8
    """The phase is denoised too if the coherence of its steps from volume to volume exceeds this."""
