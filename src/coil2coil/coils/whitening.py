"""Noise covariance matrices, and prewhitening: making the channels' noise independent and of unit variance.

Reference: Pruessmann et al., Magn Reson Med 46:638, 2001.
"""

import numpy as np

EIGENVALUE_FLOOR = 1e-10
"""As a share of the largest eigenvalue. Smaller ones are little more than the rounding error of the samples."""
SINGULAR_CORRELATION_EIGENVALUE = 1e-5
"""A correlation matrix with a smaller eigenvalue counts as singular. Independent channels give 1, and copies 0."""


def mix_channels(matrix: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """Apply an (m, n) matrix to the coil axis of `channels`: (n, ...) -> (m, ...), in the precision of `channels`."""
    mixed = matrix.astype(channels.dtype) @ channels.reshape(len(channels), -1)
    return mixed.reshape(len(matrix), *channels.shape[1:])


def covariance_power(covariance: np.ndarray, exponent: float) -> np.ndarray:
    """Raise a covariance Ψ = V Λ Vᴴ, (n_coils, n_coils), to a power p, as V Λᵖ Vᴴ.

    Ψ^(−1/2) whitens noise of the covariance Ψ, and Ψ^(1/2) gives white noise that covariance.
    """
    values, vectors = np.linalg.eigh(covariance.astype(np.complex128))
    return (vectors * np.maximum(values, EIGENVALUE_FLOOR * values[-1]) ** exponent) @ vectors.conj().T


def rms_noise_std(covariance: np.ndarray) -> float:
    """Return √(tr Ψ / n_coils), the root mean square of the channels' complex noise.

    Raw data come on any scale. Dividing by this number keeps their squares within the range of single precision.
    """
    return float(np.trace(covariance).real / len(covariance)) ** 0.5


def sample_covariance(samples: np.ndarray) -> np.ndarray:
    """Estimate Ψ = E[n nᴴ], (n_coils, n_coils), from zero-mean samples (n_coils, n_samples)."""
    samples = samples.astype(np.complex128)
    return samples @ samples.conj().T / samples.shape[1]


def correlation(covariance: np.ndarray) -> np.ndarray:
    """Return the noise correlation |Ψ_ij| / √(Ψ_ii Ψ_jj) of each pair of channels i < j, as a 1D array."""
    std = np.sqrt(np.diag(covariance).real)
    return np.abs(covariance / np.outer(std, std))[np.triu_indices(len(covariance), 1)]


def is_singular(covariance: np.ndarray) -> bool:
    """Tell whether some combination of the channels holds no noise, as when one channel is a copy of another."""
    variances = np.diag(covariance).real
    if variances.min() <= EIGENVALUE_FLOOR * variances.max():
        return True
    correlations = covariance / np.sqrt(np.outer(variances, variances))
    return bool(np.linalg.eigvalsh(correlations)[0] < SINGULAR_CORRELATION_EIGENVALUE)
