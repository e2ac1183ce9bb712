"""Splitting coil images into the part that the maps explain, and the rest: the null space."""

from functools import cached_property

import numpy as np

from coil2coil.coils.fourier import total_power
from coil2coil.coils.whitening import covariance_power, mix

_LEAST_INDEPENDENT = 0.03  # caps the noise where aliased voxels, mostly of air, have the same sensitivity


class Unfolding:
    """Optimal coil combination, which for an accelerated scan is SENSE (Pruessmann et al., 1999).

    With acceleration R, the R voxels that alias together form one folded voxel, so folded arrays have rows / R rows.
    Their whitened sensitivities S (n_coils × R) are factored as `basis` · `triangle` by Gram–Schmidt, which varies
    smoothly from voxel to voxel.
    """

    def __init__(self, images: np.ndarray, maps: np.ndarray, covariance: np.ndarray, acceleration: int = 1) -> None:
        self.acceleration = acceleration
        self.unit = float(np.trace(covariance).real / len(covariance)) ** 0.5
        whiten = covariance_power(covariance / self.unit**2, -0.5)
        self.whitened = mix(whiten / self.unit, images[:, : maps.shape[1] // acceleration])
        self.basis: list[np.ndarray] = []  # R arrays (n_coils, folded rows, cols)
        self.triangle: list[list[np.ndarray]] = []  # by column: its entries down to the diagonal
        for alias in np.split(mix(whiten, maps), acceleration, axis=1):
            direction, column = orthonormalise(alias, self.basis)
            if self.basis:
                column[-1] = np.maximum(column[-1], _LEAST_INDEPENDENT * np.sqrt(total_power(alias)))
            self.basis.append(direction)
            self.triangle.append(column)

    @property
    def n_null(self) -> int:
        """The dimension of the null space."""
        return len(self.whitened) - self.acceleration

    @cached_property
    def coefficients(self) -> list[np.ndarray]:
        """The whitened data along each vector of the basis: R folded arrays."""
        return [inner(direction, self.whitened) for direction in self.basis]

    @cached_property
    def residual(self) -> np.ndarray:
        """The whitened data within the null space: (n_coils, folded rows, cols)."""
        rest = self.whitened
        for direction, coefficient in zip(self.basis, self.coefficients, strict=True):
            rest = rest - direction * coefficient
        return rest

    @cached_property
    def null_energy(self) -> np.ndarray:
        """Energy per null direction, folded: 1 on average where there is only noise."""
        return total_power(self.residual) / self.n_null

    @cached_property
    def image(self) -> np.ndarray:
        """x̂ (rows, cols), in the data's own units."""
        return self.unfold(self.coefficients)

    @cached_property
    def variance(self) -> np.ndarray:
        """The complex noise variance of x̂ (rows, cols), g-factor included."""
        ones = np.ones(self.whitened.shape[1:], np.float32)
        units = np.eye(self.acceleration, dtype=np.float32)
        return np.sum([np.abs(self.unfold([ones * u for u in unit])).astype(float) ** 2 for unit in units], axis=0)

    def unfold(self, coefficients: list[np.ndarray]) -> np.ndarray:
        """Solve `triangle` · x = coefficients, and lay the aliases out as (rows, cols)."""
        rest, aliases = list(coefficients), []
        for column in reversed(self.triangle):
            aliases.append(rest.pop() / column[-1])
            rest = [value - entry * aliases[-1] for value, entry in zip(rest, column, strict=False)]
        return np.concatenate(aliases[::-1]) * self.unit

    def tile(self, folded: np.ndarray) -> np.ndarray:
        """Repeat a folded array at each of its aliases."""
        return np.tile(folded, (self.acceleration, 1))


def inner(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """leftᴴ right along the coil axis."""
    return (left.conj() * right).sum(0)


def project_out(vector: np.ndarray, basis: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """In each voxel, the part of `vector` that is orthogonal to an orthonormal basis, and its coordinates in that."""
    coordinates = []
    for direction in basis:
        coordinates.append(inner(direction, vector))
        vector = vector - direction * coordinates[-1]
    return vector, coordinates


def orthonormalise(vector: np.ndarray, basis: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """One Gram–Schmidt step per voxel: the new unit vector, and `vector`'s coordinates in the grown basis."""
    vector, coordinates = project_out(vector, basis)
    length = np.maximum(np.sqrt(total_power(vector)), np.finfo(np.float32).tiny)
    return vector * (1 / length), [*coordinates, length]
