"""SENSE: splitting coil images into the part that the sensitivities explain, and the rest, which is the null space."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from coil2coil.coils.fourier import sum_of_squares
from coil2coil.coils.whitening import covariance_power, mix_channels, rms_noise_std

MIN_INDEPENDENT_SHARE = 0.03
"""The least share of an alias's sensitivity that counts as orthogonal to the aliases before it. Empirical.

It bounds the noise where aliased voxels, mostly of air, have the same sensitivity and SENSE would be singular.
"""


class Unfolding:
    """The optimal combination of the coils, which for an accelerated scan is SENSE.

    With the acceleration R, the R voxels that alias together form one "folded" voxel, so folded arrays have rows / R
    rows. Let S, (n_coils × R), be their whitened sensitivities and y the whitened data. Gram–Schmidt factors S = B T,
    with B orthonormal and T upper triangular, and both vary smoothly from voxel to voxel. Then

        x̂ = (SᴴS)⁻¹ Sᴴ y = T⁻¹ Bᴴ y        residual = y − B Bᴴ y

    Args:
        images: Coil images, (n_coils, rows, cols). Only the first rows / R rows are read, since the others repeat them.
        maps: Sensitivities, (n_coils, rows, cols).
        covariance: Ψ of one voxel of `images`, (n_coils, n_coils).
        acceleration: R.

    Attributes:
        noise_std: The root mean square of the channels' noise, in the data's units.
        whitened: y, (n_coils, folded rows, cols), with noise of unit variance.
        basis: The R columns of B, each (n_coils, folded rows, cols).
        triangle: The R columns of T. Each lists its entries down to the diagonal, as (folded rows, cols) arrays.

    References: Roemer et al., Magn Reson Med 16:192, 1990; Pruessmann et al., Magn Reson Med 42:952, 1999.
    """

    def __init__(self, images: np.ndarray, maps: np.ndarray, covariance: np.ndarray, acceleration: int = 1) -> None:
        self.acceleration = acceleration
        self.noise_std = rms_noise_std(covariance)
        whiten = covariance_power(covariance / self.noise_std**2, -0.5)
        self.whitened = mix_channels(whiten / self.noise_std, images[:, : maps.shape[1] // acceleration])
        self.basis: list[np.ndarray] = []
        self.triangle: list[list[np.ndarray]] = []
        for alias in np.split(mix_channels(whiten, maps), acceleration, axis=1):
            step = orthonormalise(alias, self.basis)
            diagonal = step.length
            if self.basis:
                diagonal = np.maximum(diagonal, MIN_INDEPENDENT_SHARE * np.sqrt(sum_of_squares(alias)))
            self.basis.append(step.direction)
            self.triangle.append([*step.coordinates, diagonal])

    @property
    def n_null(self) -> int:
        """The dimension of the null space, n_coils − R."""
        return len(self.whitened) - self.acceleration

    @cached_property
    def coefficients(self) -> list[np.ndarray]:
        """Bᴴy, the whitened data along each vector of the basis: R folded arrays."""
        return [coil_inner_product(direction, self.whitened) for direction in self.basis]

    @cached_property
    def residual(self) -> np.ndarray:
        """The whitened data within the null space, y − B Bᴴ y: (n_coils, folded rows, cols)."""
        rest = self.whitened
        for direction, coefficient in zip(self.basis, self.coefficients, strict=True):
            rest = rest - direction * coefficient
        return rest

    @cached_property
    def null_energy(self) -> np.ndarray:
        """|residual|² / n_null, (folded rows, cols). Its expected value is 1 where the null space holds only noise."""
        return sum_of_squares(self.residual) / self.n_null

    @cached_property
    def image(self) -> np.ndarray:
        """x̂, (rows, cols), in the data's own units."""
        return self.unfold(self.coefficients)

    @cached_property
    def variance(self) -> np.ndarray:
        """The complex noise variance of x̂, (rows, cols): the diagonal of (SᴴS)⁻¹ = T⁻¹T⁻ᴴ, g-factor included."""
        ones = np.ones(self.whitened.shape[1:], np.float32)
        squares = []
        for unit_vector in np.eye(self.acceleration, dtype=np.float32):
            column_of_inverse = self.unfold([ones * entry for entry in unit_vector])
            squares.append(np.abs(column_of_inverse).astype(float) ** 2)
        return np.sum(squares, axis=0)

    def unfold(self, coefficients: list[np.ndarray]) -> np.ndarray:
        """Solve T x = `coefficients` (R folded arrays) by back substitution, and lay x out as (rows, cols)."""
        rest = list(coefficients)
        aliases: list[np.ndarray] = []
        for *above_diagonal, diagonal in reversed(self.triangle):
            alias = rest.pop() / diagonal
            rest = [value - entry * alias for value, entry in zip(rest, above_diagonal, strict=True)]
            aliases.insert(0, alias)
        return np.concatenate(aliases) * self.noise_std

    def tile(self, folded: np.ndarray) -> np.ndarray:
        """Repeat a folded array at each of its aliases: (folded rows, cols) -> (rows, cols)."""
        return np.tile(folded, (self.acceleration, 1))


class Projection(NamedTuple):
    """A vector v in each voxel, split as v = Σ coordinates[i] · basis[i] + remainder."""

    remainder: np.ndarray
    coordinates: list[np.ndarray]


class GramSchmidtStep(NamedTuple):
    """A vector v in each voxel, split as v = Σ coordinates[i] · basis[i] + length · direction, with |direction| = 1."""

    direction: np.ndarray
    length: np.ndarray
    coordinates: list[np.ndarray]


def coil_inner_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the inner product leftᴴ right along the coil axis: (n_coils, ...) -> (...)."""
    return (left.conj() * right).sum(0)


def project_out(vector: np.ndarray, basis: list[np.ndarray]) -> Projection:
    """In each voxel, remove from `vector`, (n_coils, ...), its parts along an orthonormal basis of such vectors."""
    coordinates = []
    for direction in basis:
        coordinate = coil_inner_product(direction, vector)
        vector = vector - direction * coordinate
        coordinates.append(coordinate)
    return Projection(vector, coordinates)


def orthonormalise(vector: np.ndarray, basis: list[np.ndarray]) -> GramSchmidtStep:
    """In each voxel, find the unit vector that `vector`, (n_coils, ...), adds to an orthonormal basis."""
    projection = project_out(vector, basis)
    length = np.maximum(np.sqrt(sum_of_squares(projection.remainder)), np.finfo(np.float32).tiny)
    return GramSchmidtStep(projection.remainder * (1 / length), length, projection.coordinates)
