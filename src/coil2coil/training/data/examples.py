"""Training examples, and cutting them into patches and stacking them into batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

N_CANDIDATE_CENTRES = 32
"""A patch is centred on the pixel of highest weight among this many random ones."""


@dataclass(frozen=True)
class Example:
    """One training example, whose usual loss is the weighted mean of (gain·f(input) − label)².

    The arrays are (channels, rows, columns). In a batch they have a further first axis.

    Attributes:
        input: What the network f is given.
        label: What its output is compared with.
        weight: How much each pixel's error counts. It is zero outside the mask.
        gain: The factor on the network's output, which in Coil2Coil is the label's coil sensitivity.
        noise: The standard deviation of the input's noise, where it is known.
    """

    input: np.ndarray
    label: np.ndarray
    weight: np.ndarray
    gain: np.ndarray | None = None
    noise: np.ndarray | None = None

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that are present, by name."""
        return {name: array for name, array in vars(self).items() if array is not None}

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Example":
        """Apply one function to every array."""
        return Example(**{name: change(array) for name, array in self.arrays().items()})


def pad(example: Example, shape: Sequence[int]) -> Example:
    """Pad with zeros to at least `shape`, (rows, columns). Networks take zeros as lying outside the image."""
    extra_rows, extra_columns = np.maximum(np.subtract(shape, example.input.shape[1:]), 0)
    if not (extra_rows or extra_columns):
        return example
    return example.map(lambda array: np.pad(array, [(0, 0), (0, extra_rows), (0, extra_columns)]))


def random_patch(example: Example, size: int, rng: np.random.Generator) -> Example:
    """Cut a square patch around a pixel that counts, and flip and transpose it at random."""
    example = pad(example, (size, size))
    shape = np.array(example.input.shape[1:])
    candidates = rng.integers(0, shape, (N_CANDIDATE_CENTRES, 2))
    centre = candidates[np.argmax(example.weight[0][tuple(candidates.T)])]
    top, left = np.clip(centre - size // 2, 0, shape - size)
    down, across, turn = rng.choice([-1, 1], 3)

    def cut(array: np.ndarray) -> np.ndarray:
        patch = array[:, top : top + size, left : left + size][:, ::down, ::across]
        return patch.swapaxes(1, 2) if turn < 0 else patch

    return example.map(cut)


def stack_examples(examples: Sequence[Example]) -> Example:
    """Stack examples into one float32 batch, padded to its largest member."""
    shape = np.max([example.input.shape[1:] for example in examples], axis=0)
    members = [pad(example, shape).arrays() for example in examples]
    return Example(**{name: np.stack([member[name] for member in members], dtype=np.float32) for name in members[0]})
