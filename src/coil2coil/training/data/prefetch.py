"""Making the next batches while the network works on this one."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from coil2coil.training.data.examples import Example

AHEAD = 4
"""The number of batches that are made in advance."""


def prefetched(batches: Callable[[int], Example], first: int) -> Generator[Example, None, None]:
    """Yield the batches from step `first` on. One thread makes them all, so `batches` may keep caches."""
    pool = ThreadPoolExecutor(1)
    try:
        waiting = deque(pool.submit(batches, step) for step in range(first, first + AHEAD))
        for step in count(first + AHEAD):
            waiting.append(pool.submit(batches, step))
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
