"""Filling the skipped rows of an accelerated scan (GRAPPA; Griswold et al., Magn Reson Med 2002; 47:1202).

Unlike SENSE it needs no maps, so anatomy that wraps around the field of view does it no harm.
"""

import numpy as np

from coil2coil.coils.sampling import Sampling

_WIDTH = 5
_RIDGE = 1e-5  # of the sources' mean power


def grappa(kspace: np.ndarray, sampling: Sampling, block: np.ndarray) -> np.ndarray:
    """`kspace` (n_coils, rows, cols) with its skipped rows predicted from their neighbours, as `block` teaches."""
    step, (n_coils, n_rows, n_cols) = sampling.acceleration, kspace.shape
    roomy = (block.shape[1] - 3 * step) * block.shape[2] >= 8 * _WIDTH * n_coils and block.shape[1] >= 3 * step + 8
    offsets = step * (np.arange(-1, 3) if roomy else np.arange(2))
    gaps = np.arange(1, step)

    block = block.astype(np.complex128) / np.abs(block).max()
    anchors = np.arange(-offsets[0], block.shape[1] - offsets[-1])
    inner = slice(_WIDTH // 2, -(_WIDTH // 2))
    sources = _sources(block, anchors, offsets)[:, :, inner].reshape(-1, len(anchors) * (block.shape[2] - _WIDTH + 1))
    targets = block[:, gaps[:, None] + anchors, inner].reshape(-1, sources.shape[1])
    gram = sources @ sources.conj().T
    gram += np.eye(len(gram)) * _RIDGE * np.trace(gram).real / len(gram)
    weights = np.linalg.solve(gram, sources @ targets.conj().T).conj().T.astype(np.complex64)

    margin = 3 * step
    padded = np.pad(kspace, ((0, 0), (margin, margin), (0, 0)))
    anchors = margin + np.arange(sampling.first - step, sampling.extent[0].stop, step)
    predicted = weights @ _sources(padded, anchors, offsets).reshape(len(gram), -1)
    padded[:, gaps[:, None] + anchors] = predicted.reshape(n_coils, len(gaps), len(anchors), n_cols)
    filled = padded[:, margin : margin + n_rows] * sampling.measured.any(0)
    return np.where(sampling.measured, kspace, filled)


def _sources(kspace: np.ndarray, anchors: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The neighbours of every sample in the rows `anchors`: (n_neighbours, n_anchors, cols)."""
    rows = kspace[:, offsets[:, None] + anchors].reshape(-1, len(anchors), kspace.shape[2])
    return np.concatenate([np.roll(rows, shift - _WIDTH // 2, axis=2) for shift in range(_WIDTH)])
