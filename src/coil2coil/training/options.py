"""The user's choices for a training run, and what follows from them alone."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coil2coil.denoising.model import BUNDLED_MODEL, model_path
from coil2coil.errors import InputError
from coil2coil.training import defaults
from coil2coil.training.networks.choices import NETWORK_CHOICES

PAPER_PRESET = "paper"
PAPER_METHOD = "c2c"
REPEATS_METHOD = "repeats"
FINE_TUNING_METHODS = (defaults.METHOD, REPEATS_METHOD)
"""These methods fine-tune the bundled model unless told otherwise, use replay, and draw on neighbouring slices."""
FROM_SCRATCH = "scratch"
SEED_LIMIT = 2**63


@dataclass(frozen=True)
class TrainingOptions:
    """All the choices that decide what a run computes, apart from its data and its length.

    The fields are the arguments of `coil2coil.train` that have the same names. None stands for the default.
    """

    method: str | None = None
    preset: str | None = None
    network: str | None = None
    start: Path | str | None = None
    complex: bool = False
    seed: int = defaults.SEED
    learning_rate: float | None = None
    batch_size: int = defaults.BATCH_SIZE

    def __post_init__(self) -> None:
        if self.preset not in (None, PAPER_PRESET):
            raise InputError(f"unknown preset {self.preset!r}; the only one is {PAPER_PRESET}")
        if self.network not in (None, *NETWORK_CHOICES):
            raise InputError(f"unknown network {self.network!r}; choose from {', '.join(NETWORK_CHOICES)}")
        if self.start not in (None, FROM_SCRATCH) and (self.network or self.preset):
            raise InputError("`start` keeps that model's network; leave out `network` and `preset`")
        if self.complex and self.is_paper:
            raise InputError("the paper's preset works on magnitudes only; leave out `preset` or `complex`")
        if not 0 <= self.seed < SEED_LIMIT:
            raise InputError("the seed must be a whole number from 0 to 2**63 - 1")
        if self.batch_size < 1 or not (self.learning_rate is None or 0 < self.learning_rate < math.inf):
            raise InputError("the batch size and the learning rate must be above 0")

    def fields(self) -> dict[str, Any]:
        """Return the choices as a checkpoint stores them. These names are part of its format."""
        return {
            "method": self.method,
            "preset": self.preset,
            "network": self.network,
            "complex": self.complex,
            "seed": self.seed,
            "learning_rate": self.learning_rate,
            "batch_size": self.batch_size,
        }

    @property
    def is_paper(self) -> bool:
        return self.preset == PAPER_PRESET

    @property
    def method_name(self) -> str:
        return self.method or (PAPER_METHOD if self.is_paper else defaults.METHOD)

    @property
    def start_file(self) -> Path | None:
        """The model to fine-tune, or None to start from scratch."""
        if self.start is not None:
            return None if self.start == FROM_SCRATCH else model_path(self.start)
        is_default = self.method_name in FINE_TUNING_METHODS and not (self.preset or self.network or self.complex)
        return BUNDLED_MODEL if is_default else None

    @property
    def starts_from_bundled(self) -> bool:
        return self.start_file == BUNDLED_MODEL

    @property
    def uses_replay(self) -> bool:
        """Whether generated scans are mixed in, so that fine-tuning does not forget what the start had learned."""
        return self.start_file is not None and self.method_name in FINE_TUNING_METHODS and not self.complex
