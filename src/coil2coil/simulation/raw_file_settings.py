"""The settings of `simulate`. The command line takes its defaults from here, so this file imports nothing slow."""

import math
from dataclasses import dataclass

from coil2coil.errors import InputError
from coil2coil.raw.limits import MAX_COILS


@dataclass(frozen=True, kw_only=True)
class SimulationSettings:
    """How to simulate raw files.

    Attributes:
        snr: The lowest and the highest SNR in tissue. The files are spread between them.
        sigma: The level of the Coil2Coil paper's noise model, which then takes the place of `snr`.
        coils: The fewest and the most channels. A raw scan keeps its own.
        max_correlation: The channels' noise correlations are drawn from 0 to this.
        n_slices: The number of adjacent slices in each file. 0 takes all.
        copies: The number of files for each source. By default, there are enough for four in all.
        brain: Set the noise level by the brain's mean signal, as the paper does, and not by that of all tissue.
        phase_spread: Bring the coils' phases this near to each other, by `Truth.aligned`. None leaves them as they are.
        seed: Decides all that is random.
    """

    snr: tuple[float, float] = (3.0, 40.0)
    sigma: float | None = None
    coils: tuple[int, int] = (4, 32)
    max_correlation: float = 0.2
    n_slices: int = 16
    copies: int | None = None
    brain: bool = False
    phase_spread: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.snr[0] <= self.snr[1] < math.inf or not (self.sigma is None or 0 < self.sigma < math.inf):
            raise InputError("`snr` and `sigma` must be above 0, and a range goes from low to high, as in 3:40")
        if not 2 <= self.coils[0] <= self.coils[1] <= MAX_COILS:
            raise InputError(f"`coils` must be from 2 to {MAX_COILS}, and a range goes from low to high, as in 4:32")
        if not 0 <= self.max_correlation < 1:
            raise InputError("`max_correlation` must be from 0 to below 1")
