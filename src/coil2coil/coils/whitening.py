"""Making the channels' noise independent and of unit variance."""

import numpy as np

_FLOOR = 1e-10  # of the largest eigenvalue: below it lies little but rounding error


def mix(matrix: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """Apply an (m, n) matrix to the coil axis of (n, ...)."""
    mixed = matrix.astype(channels.dtype) @ channels.reshape(len(channels), -1)
    return mixed.reshape(len(matrix), *channels.shape[1:])


def covariance_power(covariance: np.ndarray, exponent: float) -> np.ndarray:
    """Ψ to a power: −1/2 whitens, 1/2 colours."""
    values, vectors = np.linalg.eigh(covariance.astype(np.complex128))
    return (vectors * np.maximum(values, _FLOOR * values[-1]) ** exponent) @ vectors.conj().T


def sample_covariance(samples: np.ndarray) -> np.ndarray:
    """E[n nᴴ] of zero-mean samples (n_coils, n_samples)."""
    samples = samples.astype(np.complex128)
    return samples @ samples.conj().T / samples.shape[1]


def correlation(covariance: np.ndarray) -> np.ndarray:
    """The magnitudes of the correlation coefficients between distinct channels, each pair once."""
    deviation = np.sqrt(np.diag(covariance).real)
    return np.abs(covariance / np.outer(deviation, deviation))[np.triu_indices(len(covariance), 1)]


def is_singular(covariance: np.ndarray) -> bool:
    """Whether some combination of the channels holds no noise, as when one is a copy of another."""
    variances = np.diag(covariance).real
    if variances.min() <= _FLOOR * variances.max():
        return True
    return bool(np.linalg.eigvalsh(covariance / np.sqrt(np.outer(variances, variances)))[0] < 1e-5)
