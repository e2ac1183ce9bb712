"""What a method hands to the loop: images, and patches and batches of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Example:
    """Arrays of (channels, rows, columns), or a batch of them. The error is gain·f(input) − label."""

    input: np.ndarray
    label: np.ndarray
    weight: np.ndarray
    """How much each pixel's error counts; zero outside the mask."""
    gain: np.ndarray | None = None
    noise: np.ndarray | None = None
    """The deviation of the input's noise, where it is known."""

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Example":
        return Example(**{name: change(array) for name, array in self.arrays().items()})


def pad(example: Example, shape: Sequence[int]) -> Example:
    """Grow to at least `shape` with zeros, which networks take as outside the image."""
    missing = np.maximum(np.subtract(shape, example.input.shape[1:]), 0)
    return example.map(lambda a: np.pad(a, [(0, 0), (0, missing[0]), (0, missing[1])])) if missing.any() else example


def crop(example: Example, size: int, rng: np.random.Generator) -> Example:
    """A square patch around a pixel that counts, turned and flipped at random."""
    example = pad(example, (size, size))
    shape = np.array(example.input.shape[1:])
    points = rng.integers(0, shape, (32, 2))
    centre = points[np.argmax(example.weight[0][tuple(points.T)])]
    top, left = np.clip(centre - size // 2, 0, shape - size)
    down, across, turn = rng.choice([-1, 1], 3)

    def cut(array: np.ndarray) -> np.ndarray:
        patch = array[:, top : top + size, left : left + size][:, ::down, ::across]
        return patch.swapaxes(1, 2) if turn < 0 else patch

    return example.map(cut)


def stack(examples: Sequence[Example]) -> Example:
    """One float32 batch, padded to its largest member."""
    shape = np.max([example.input.shape[1:] for example in examples], axis=0)
    members = [pad(example, shape).arrays() for example in examples]
    return Example(**{name: np.stack([member[name] for member in members], dtype=np.float32) for name in members[0]})
